# R's answers for the generalized linear models that record_glms.py draws.
# Arguments: the models, and the folder of tables.
suppressMessages({library(jsonlite); library(splines); library(MASS); library(sandwich)})
options(useFancyQuotes = FALSE, warn = -1)
invisible(icuSetCollate(locale = "en_US"))
arguments <- commandArgs(TRUE)
d <- read.csv(file.path(arguments[2], "glm_table.csv"))
control <- glm.control(epsilon = 1e-14, maxit = 300)

attempt <- function(value) tryCatch(suppressMessages(value), error = function(e) NULL)
errors <- function(covariance) I(unname(sqrt(diag(covariance))))

family_of <- function(model) get(sub("gamma", "Gamma", model$family))(link = model$link)

# R's errors use the weights from before its last step. So it is started again from its own answer,
# until that no longer moves. At this epsilon R no longer sees aliased columns, so they are left out.
converged <- function(x, fit, offset = fit$offset, start = NULL) {
  for (attempt in 1:100) {
    found <- glm.fit(x, fit$y, fit$prior.weights, start, offset = offset, family = fit$family,
                     mustart = if (is.null(start)) fitted(fit), control = control)
    if (length(start) && max(abs(coef(found) - start)) < 1e-11 * max(abs(start))) return(found)
    start <- coef(found)
  }
  stop("no convergence")
}

fit_of <- function(model) {
  w <- if (!is.null(model$weights)) eval(str2lang(model$weights), d)
  given <- list(formula = as.formula(model$formula), data = d, weights = w)
  if (model$family == "negative_binomial") {
    tight <- glm.control(epsilon = 1e-11, maxit = 100)
    fit <- do.call(glm.nb, c(given, link = as.name(model$link), control = list(tight)))
    stopifnot(fit$theta < 200)
    given$family <- negative.binomial(fit$theta, model$link)
  } else {
    given$family <- family_of(model)
    fit <- do.call(glm, given)
  }
  kept <- !is.na(coef(fit))
  exact <- converged(model.matrix(fit)[, kept, drop = FALSE], fit, start = coef(fit)[kept])
  start <- replace(0 * kept, kept, coef(exact))
  final <- do.call(glm, c(given, list(start = start, control = glm.control(1e-8, 100))))
  list(fit = final, nb = if (!is.null(fit$theta)) fit)
}

# R's confint interpolates, which is good to 3 or 4 digits. This solves its equation instead.
profile_limits <- function(fit, dispersion, rough) {
  x <- model.matrix(fit)[, !is.na(coef(fit))]
  last <- ncol(x)
  offset <- if (is.null(fit$offset)) 0 else fit$offset
  excess <- function(value) {
    smaller <- converged(x[, -last, drop = FALSE], fit, offset + value * x[, last])
    (smaller$deviance - fit$deviance) / dispersion - qchisq(0.95, 1)
  }
  width <- diff(rough)
  sapply(rough, function(x) uniroot(excess, x + c(-0.02, 0.02) * width, tol = 1e-10 * width)$root)
}

answers <- function(model) {
  fits <- fit_of(model)
  fit <- fits$fit
  nb <- fits$nb
  # A fit on the edge of the family's range, as under separation, is no oracle.
  edges <- if (grepl("binomial$", model$family) && is.null(nb)) c(0, 1) else 0
  if (fit$boundary || min(abs(outer(fitted(fit), edges, "-"))) < 1e-5) return(NULL)
  # Nor is one whose means lie on both sides of the inverse link's pole, which has many maxima.
  if (model$link == "inverse" && min(fitted(fit)) < 0) return(NULL)
  summary <- summary(fit, dispersion = if (!is.null(nb)) 1)
  dispersion <- summary$dispersion
  used <- rownames(d) %in% names(fit$y)
  kinds <- c("deviance", "pearson", "response", "working")
  predicted <- predict(fit, d[used, ][1:3, ], "response", se.fit = TRUE, dispersion = dispersion)
  found <- list(
    names = I(names(coef(fit))), coef = I(unname(coef(fit))),
    std_error = errors(summary$cov.scaled), p_value = I(unname(coef(summary)[, 4])),
    deviance = fit$deviance, df_residual = fit$df.residual, dispersion = dispersion,
    aic = AIC(if (is.null(nb)) fit else nb), theta = nb$theta,
    residuals = sapply(kinds, function(kind) unname(resid(fit, kind)[1:3]), simplify = FALSE),
    predict = unname(cbind(predicted$fit, predicted$se.fit)),
    influence = unname(cbind(hatvalues(fit), cooks.distance(fit, dispersion = dispersion))[1:3, ]),
    robust = list(
      HC0 = errors(vcovHC(fit, "HC0")), HC3 = errors(vcovHC(fit, "HC3")),
      cluster = errors(vcovCL(fit, d$site[used], type = "HC1"))
    )
  )

  # The smaller models hold theta, as in R, and are run further than by default.
  fit$control <- glm.control(if (anyNA(coef(fit))) 1e-10 else 1e-14, 300)
  found$anova <- attempt({
    table <- anova(fit, dispersion = if (!is.null(nb)) 1)
    list(df = I(table$Df[-1]), residual_deviance = I(table$`Resid. Dev`[-1]))
  })
  found$null_deviance <- attempt(if (attr(terms(fit), "intercept")) {
    converged(matrix(1, sum(used)), fit)$deviance
  } else fit$null.deviance)
  found$drop1 <- attempt({
    table <- drop1(fit)
    list(df = I(table$Df[-1]), deviance = I(table$Deviance[-1]))
  })
  # For a normal linear model leastwise gives the exact t interval, as lm does.
  if (!anyNA(coef(fit)) && !(model$family == "gaussian" && model$link == "identity")) {
    rough <- attempt(unname(confint(if (is.null(nb)) fit else nb, length(coef(fit)))))
    found$profile <- if (length(rough)) {
      attempt(list(rough = rough, exact = profile_limits(fit, dispersion, rough)))
    }
  }
  c(model, Filter(Negate(is.null), found))
}

found <- lapply(read_json(arguments[1]), function(model) attempt(answers(model)))
lines <- vapply(Filter(Negate(is.null), found), toJSON, "", auto_unbox = TRUE, digits = I(10),
                na = "null", null = "null")
writeLines(lines, file.path(arguments[2], "random_glms.jsonl"))
