# R's slopes, means and robust tests for the studies that record.py draws. Arguments: the studies, and the folder of tables.
suppressMessages(for (name in c("jsonlite", "splines", "car", "sandwich", "lmtest", "emmeans", "marginaleffects")) library(name, character.only = TRUE))
options(warn = -1)
icuSetCollate(locale = "en_US")
arguments <- commandArgs(TRUE)
attempt <- function(value) tryCatch(suppressMessages(value), error = function(e) NULL)
figures <- function(table, ...) unname(as.matrix(as.data.frame(table)[, c(...)]))

table <- na.omit(read.csv(file.path(arguments[2], "large.csv"), stringsAsFactors = TRUE))
table$on <- as.numeric(table$site > 6)

# The classical type 2 hypothesis, tested with a robust V. Anova(vcov. =) would choose the hypothesis with V too.
type_2_test <- function(term, fit, V) {
  X <- model.matrix(fit) * sqrt(if (is.null(weights(fit))) 1 else weights(fit))
  has <- attr(terms(fit), "factors") > 0
  containing <- which(colSums(has[has[, term], , drop = FALSE]) == sum(has[, term]))
  assign <- attr(model.matrix(fit), "assign")
  left <- qr.resid(qr(X[, !assign %in% containing, drop = FALSE]), X[, assign == term, drop = FALSE])
  L <- t(qr.Q(qr(left))) %*% X
  drop(t(L %*% coef(fit)) %*% solve(L %*% V %*% t(L), L %*% coef(fit))) / nrow(L)
}

answers <- function(study) {
  d <- table
  d$.w <- if (is.null(study$weights)) 1 else d$w
  fit <- do.call(lm, list(as.formula(study$formula), quote(d), weights = if (!is.null(study$weights)) d$.w))
  if (anyNA(coef(fit)) || max(hatvalues(fit)) > 0.99 || kappa(fit) > 1e7) return(NULL)
  V <- if (study$vcov == "classical") vcov(fit) else vcovHC(fit, study$vcov)
  columns <- all.vars(delete.response(terms(fit)))
  slopes <- function(name, ...) {
    found <- as.data.frame(avg_slopes(fit, variables = name, vcov = V, numderiv = "richardson", ...))
    figures(found, "estimate", "std.error")
  }
  numbers <- intersect(columns, c("x", "z", "u", "pos"))
  found <- list(slopes = Filter(Negate(is.null), sapply(columns, function(name) attempt(slopes(name, newdata = d)), simplify = FALSE)))
  if (length(numbers)) {
    found$number <- numbers[1]
    found$by_b <- attempt(slopes(numbers[1], by = "b", newdata = d))
    found$at <- attempt(slopes(numbers[1], newdata = replace(d, numbers[1], 1.5)))
  }
  grid <- attempt(emmeans(fit, study$factor, weights = study$averaging, vcov. = V, data = d, nesting = NULL))
  if (!is.null(grid)) {
    means <- summary(grid, type = "link")
    found$means <- figures(means, "emmean", "SE")
    found$pairs <- figures(summary(pairs(grid, adjust = study$adjust), infer = TRUE), "estimate", "SE", "p.value", "lower.CL")
  }
  if (study$vcov != "classical" && attr(terms(fit), "intercept")) {
    found$type2 <- attempt(I(sapply(seq_along(labels(terms(fit))), type_2_test, fit, V)))
    summed <- update(fit, contrasts = lapply(fit$contrasts, function(x) "contr.sum"))
    found$type3 <- attempt(I(head(Anova(summed, type = 3, vcov. = vcovHC(summed, study$vcov))$F[-1], -1)))
    found$against_first <- attempt(waldtest(fit, update(fit, reformulate(labels(terms(fit))[1], ".")), vcov = V)$F[2])
  }
  c(study, Filter(Negate(is.null), found))
}

found <- Filter(Negate(is.null), lapply(read_json(arguments[1]), function(study) attempt(answers(study))))
lines <- vapply(found, toJSON, "", auto_unbox = TRUE, digits = I(9), na = "null", null = "null")
writeLines(lines, file.path(arguments[2], "random_effects.jsonl"))
