# lmerTest's answers for the mixed models that record_mixed.py draws.
# Arguments: the models, and the folder of tables.
suppressMessages({library(jsonlite); library(lmerTest); library(emmeans)})
options(warn = -1)
invisible(icuSetCollate(locale = "en_US"))
arguments <- commandArgs(TRUE)
d <- read.csv(file.path(arguments[2], "mixed_table.csv"))
control <- lmerControl("bobyqa", calc.derivs = FALSE, optCtrl = list(rhoend = 1e-10, maxfun = 1e5))

# The first level's effects and their conditional standard deviations, with the sums of squares of
# every level's, for each grouping.
effects_of <- function(fit) {
  long <- as.data.frame(ranef(fit, condVar = TRUE))
  lapply(split(long, as.character(long$grpvar)), function(rows) {
    first <- rows[rows$grp == rows$grp[1], ]
    squares <- function(x) I(unname(c(tapply(x^2, rows$term, sum)[as.character(first$term)])))
    list(level = as.character(first$grp[1]), names = I(as.character(first$term)),
         values = I(first$condval), spreads = I(first$condsd),
         value_squares = squares(rows$condval), spread_squares = squares(rows$condsd))
  })
}

# lme4 bounds its parameters, and can stop on a bound with a correlation of the wrong sign. So a
# singular fit is started again from off the bound, with either sign.
best_fit <- function(given) {
  best <- do.call(lmer, given)
  theta <- getME(best, "theta")
  is_spread <- best@lower == 0
  if (isSingular(best) && !all(is_spread)) {
    for (sign in c(-1, 1)) {
      fit <- do.call(lmer, c(given, list(start = ifelse(is_spread, theta + 0.2, sign * theta))))
      if (logLik(fit) > logLik(best) + 1e-8) best <- fit
    }
  }
  best
}

answers <- function(model) {
  given <- list(formula = as.formula(model$formula), data = quote(d), REML = model$reml,
                control = control)
  for (name in c("weights", "subset")) {
    if (!is.null(model[[name]])) given[[name]] <- str2lang(model[[name]])
  }
  fit <- best_fit(given)
  table <- coef(summary(fit))
  variances <- as.data.frame(VarCorr(fit))
  is_variance <- is.na(variances$var2)
  found <- list(
    log_likelihood = c(logLik(fit)), aic = AIC(fit), nobs = nobs(fit), singular = isSingular(fit),
    names = I(rownames(table)), coef = I(unname(table[, 1])), std_error = I(unname(table[, 2])),
    df = I(unname(table[, 3])), sigma = sigma(fit), std_dev = I(sort(variances$sdcor[is_variance])),
    covariances = I(sort(variances$vcov[!is_variance])), effects = effects_of(fit),
    fitted = I(unname(fitted(fit)[1:3])),
    population = I(unname(predict(fit, d[rownames(model.frame(fit))[1:3], ], re.form = NA)))
  )
  # With aliased terms, each package has its own convention for what is tested.
  if (nrow(table) > 1 && is.null(attr(getME(fit, "X"), "col.dropped"))) {
    found$anova <- lapply(1:3, function(type) {
      tests <- anova(fit, type = type)
      list(terms = I(rownames(tests)), df = I(tests$NumDF), df_residual = I(tests$DenDF),
           statistic = I(tests$`F value`))
    })
    if ("a" %in% all.vars(nobars(formula(fit)))) {
      used <- d[rownames(model.frame(fit)), ]
      means <- summary(emmeans(fit, "a", lmer.df = "satterthwaite", data = used))
      found$means <- list(estimate = means$emmean, std_error = means$SE, df = means$df)
    }
  }
  c(model, found)
}

lines <- vapply(read_json(arguments[1]), function(model) {
  toJSON(suppressMessages(answers(model)), auto_unbox = TRUE, digits = I(12), null = "null")
}, "")
writeLines(lines, file.path(arguments[2], "random_mixed.jsonl"))
