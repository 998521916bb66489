# R's printed output and effects for a few generalized linear models. Argument: the folder of tables.
suppressMessages({
  library(jsonlite); library(MASS); library(car); library(emmeans); library(marginaleffects)
})
options(useFancyQuotes = FALSE, warn = -1)
invisible(icuSetCollate(locale = "en_US"))
folder <- commandArgs(TRUE)[1]
whole <- read.csv(file.path(folder, "glm_table.csv"))
d <- na.omit(whole)
control <- glm.control(epsilon = 1e-14, maxit = 100)

printed <- function(x, from) {
  lines <- sub(" +$", "", capture.output(print(x)))
  trimws(paste(lines[grep(from, lines)[1]:length(lines)], collapse = "\n"), "right")
}

# R's errors lag one step behind, so the text is that of a fit started from its own answer. The
# count of iterations is that of the usual start.
texts <- function(formula, family, link) {
  distribution <- get(sub("gamma", "Gamma", family))(link = link)
  usual <- glm(as.formula(formula), distribution, whole)
  fit <- usual
  for (again in 1:5) {
    fit <- glm(as.formula(formula), distribution, whole, start = replace(coef(fit), is.na(coef(fit)), 0))
  }
  fit$iter <- usual$iter
  list(formula = formula, family = family, link = link,
       summary = printed(summary(fit), "^Coefficients"), anova = printed(anova(fit), "^Analysis"))
}

effects <- function(formula, family) {
  fit <- do.call(glm, list(as.formula(formula), family, d, control = control))
  # Where the dispersion is estimated leastwise uses t, as summary does, and emmeans must be told.
  df <- if (startsWith(family, "quasi")) fit$df.residual else Inf
  grid <- suppressMessages(emmeans(fit, "a", type = "response", df = df))
  means <- as.data.frame(grid)
  ratios <- as.data.frame(summary(pairs(grid), infer = TRUE))
  slopes <- function(name) {
    found <- avg_slopes(fit, variables = name, wts = unname(weights(fit)), numderiv = "richardson")
    unname(cbind(found$estimate, found$std.error)[order(tolower(found$contrast)), , drop = FALSE])
  }
  list(formula = formula, family = family, means = unname(as.matrix(means[c(2, 3, 5, 6)])),
       ratios = unname(as.matrix(ratios[c(2, 3, 9)])), x = slopes("x"), a = slopes("a"))
}

searched <- function(formula, family) {
  fit <- do.call(glm, list(as.formula(formula), family, d, control = control))
  chosen <- step(fit, trace = 0)
  summed <- update(fit, contrasts = list(a = "contr.sum", b = "contr.sum"))
  list(formula = formula, family = family, terms = I(labels(terms(chosen))), aic = AIC(chosen),
       type2 = Anova(fit, 2)$`LR Chisq`, type3 = Anova(summed, 3)$`LR Chisq`)
}

small <- glm.nb(count ~ x, d, control = glm.control(1e-11, 100))
large <- glm.nb(count ~ x + a, d, control = glm.control(1e-11, 100))
write_json(list(
  texts = list(
    texts("event ~ x + a", "binomial", "logit"),
    texts("cbind(won, lost) ~ x + I(2 * x) + a * z", "binomial", "probit"),
    texts("count ~ x + a + offset(log(time))", "poisson", "log"),
    texts("count ~ u + b", "quasipoisson", "log"),
    texts("amount ~ x + a", "gamma", "inverse"),
    texts("amount ~ x + a", "gaussian", "log")
  ),
  effects = list(
    effects("event ~ a * x + b", "binomial"),
    effects("cbind(won, lost) ~ a + poly(x, 2) + b", "binomial"),
    effects("count ~ a + x + b + offset(log(time))", "poisson"),
    effects("count ~ a + x + factor(site)", "poisson"),
    effects("count ~ a * b + log(x)", "quasipoisson")
  ),
  searches = list(
    searched("cbind(won, lost) ~ a * b + x + z + u", "binomial"),
    searched("count ~ a * b + x + z + flag + offset(log(time))", "poisson")
  ),
  theta = list(summary = printed(summary(large), "^Coefficients"),
               statistic = anova(small, large)$`LR stat.`[2])
), file.path(folder, "glms.json"), auto_unbox = TRUE, digits = I(10), pretty = TRUE)
