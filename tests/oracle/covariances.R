# Two-way and CR2 errors of random models. Run: Rscript tests/oracle/covariances.R tests/oracle
suppressMessages({library(jsonlite); library(splines); library(fixest); library(estimatr)})
options(warn = -1)
icuSetCollate(locale = "en_US")
folder <- commandArgs(TRUE)[1]
set.seed(1)

variables <- c("x", "z", "u", "log(pos)", "I(x * z)", "ns(u, 2)", "a", "b", "flag", "g", "factor(k)")
shapes <- c("%s", "%s + %s", "%s + %s + %s", "%s * %s", "%s + %s - 1", "%s + %s + factor(site)")
ways <- list(c("site", "g"), c("site", "k"), c("g", "k"), c("site", "pos"), c("site", "g", "u"))

# The HTZ test by its definition, with matrices of every row: Tipton and Pustejovsky (2015).
hotelling <- function(fit, ids, tested) {
  x <- model.matrix(fit); w <- weights(fit); rows <- split(seq_along(w), ids)
  estimator <- solve(crossprod(x, w * x), t(w * x))
  residual <- diag(length(w)) - x %*% estimator
  parts <- lapply(rows, function(g) {
    e <- eigen(tcrossprod(residual[g, , drop = FALSE]), symmetric = TRUE)
    root <- e$vectors %*% (ifelse(e$values > 1e-10, abs(e$values)^-0.5, 0) * t(e$vectors))
    estimator[tested, g, drop = FALSE] %*% root %*% residual[g, , drop = FALSE]
  })
  covariance <- Reduce(`+`, lapply(parts, function(p) tcrossprod(p %*% resid(fit))))
  root <- t(chol(Reduce(`+`, lapply(parts, tcrossprod))))
  parts <- lapply(parts, function(p) solve(root, p))
  variance <- 0
  for (g in parts) for (h in parts) {
    o <- tcrossprod(g, h)
    variance <- variance + sum(o * t(o)) + sum(diag(o))^2
  }
  q <- length(tested); df <- q * (q + 1) / variance; b <- coef(fit)[tested]
  c(sum(b * solve(covariance, b)) * (df - q + 1) / (df * q), df - q + 1)
}

answers <- function(number) {
  table <- sample(c("small", "large"), 1)
  d <- read.csv(file.path(folder, paste0(table, ".csv")))
  right <- do.call(sprintf, as.list(c(sample(shapes, 1), sample(variables, 3))))
  formula <- as.formula(paste("y ~", right))
  weights <- sample(list(NULL, "w", "1000 / pos"), 1)[[1]]
  d$.w <- if (is.null(weights)) 1 else eval(str2lang(weights), d)
  fit <- lm(formula, d, weights = .w)
  if (anyNA(coef(fit))) return(NULL)
  used <- d[names(resid(fit)), ]
  used$.x <- model.matrix(fit)
  by <- sample(c("site", "site", "g", "round(10 * u)"), 1)
  used$.id <- eval(str2lang(by), used)
  cr2 <- lm_robust(y ~ 0 + .x, used, weights = .w, clusters = .id)
  several <- sample(ways, 1)[[1]]
  # Without fixest's repair, which depends on the units of the columns.
  raw <- vcov(feols(y ~ 0 + .x, used, weights = ~.w), cluster = several, vcov_fix = FALSE)
  tested <- head(setdiff(names(coef(fit)), "(Intercept)"), 2)
  list(
    table = table, formula = paste("y ~", right), weights = weights, by = by,
    std_error = I(unname(cr2$std.error)), df = I(unname(cr2$df)),
    tested = I(tested), hotelling = tryCatch(hotelling(fit, used$.id, tested), error = function(e) NULL),
    ways = several, variance = I(unname(diag(raw))), is_definite = min(eigen(raw)$values) > 0
  )
}

found <- Filter(Negate(is.null), lapply(1:100, answers))
write_json(found, file.path(folder, "covariances.json"), auto_unbox = TRUE, digits = I(11), na = "null", null = "null")
