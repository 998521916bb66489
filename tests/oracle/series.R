# Instruments, lags and the named tests. Run by record_series.py.
suppressMessages({library(jsonlite); library(fixest); library(AER)})
given <- commandArgs(TRUE)
d <- read.csv(file.path(given[2], "panel.csv"))
d$period <- d$year / 2
text <- function(x) toJSON(x, auto_unbox = TRUE, digits = 11, null = "null", na = "null")

random <- lapply(read_json(given[1]), function(case) {
  weights <- if (!is.null(case$weights)) ~weight
  fit <- feols(as.formula(case$fixest), d, weights = weights, panel.id = ~firm + period,
               vcov = "iid", fixef.tol = 1e-11, notes = FALSE)
  # The order of the coefficients differs, so they are stored by size.
  by_size <- order(coef(fit))
  errors <- function(vcov) I(unname(se(fit, vcov = vcov)[by_size]))
  case <- c(case, list(nobs = nobs(fit), coef = I(unname(coef(fit)[by_size])),
                       classical = errors("iid"), hc1 = errors("hetero"), cr1 = errors(~firm)))
  if (isTRUE(fit$is_iv) || isTRUE(fit$iv)) {
    stages <- fit$iv_first_stage
    walds <- function(vcov) I(sort(unname(sapply(stages, function(stage) {
      wald(stage, keep = "^(z[0-9]|h[bc]|l\\(z2|t:z)", vcov = vcov, print = FALSE)$stat
    }))))
    case <- c(case, list(first = walds("iid"), first_cr1 = walds(~firm)))
  }
  text(case)
})
writeLines(unlist(random), file.path(given[2], "random_series.jsonl"))

classic <- lapply(c("y ~ x + w | z1 + z2 + w", "y ~ g + x + p | g + z1 + z2 + z3 + h",
                    "y ~ x + w - 1 | z1 + z2 + w - 1", "y ~ h + w | z1 + z2 + x + w"), function(f) {
  fit <- ivreg(as.formula(f), data = d)
  s <- summary(fit, diagnostics = TRUE)
  list(formula = f, coef = unname(coef(s)), diagnostics = unname(s$diagnostics),
       figures = c(s$sigma, s$r.squared, s$adj.r.squared, s$waldtest[1]))
})
complete <- na.omit(d)
fit <- lm(y ~ x + w + g, complete)
weighted <- lm(y ~ x + w + g, complete, weights = weight)
figures <- function(test) unname(c(test$statistic, test$p.value))
levene <- function(...) unname(unlist(leveneTest(...)[1, 2:3]))
tests <- list(godfrey = figures(bgtest(fit, 3)), weighted_godfrey = figures(bgtest(
                I(y * sqrt(weight)) ~ 0 + I(model.matrix(weighted) * sqrt(weight)), 2, data = complete)),
              white = figures(bptest(fit, ~ (x + w + g)^2 + I(x^2) + I(w^2), data = complete)),
              levene = levene(lm(y ~ g * h, complete)),
              levene_by = levene(resid(fit), factor(complete$h)))
writeLines(text(list(ivreg = classic, tests = tests)), file.path(given[2], "series.json"))
