# Errors over time and for surveys. Run: Rscript tests/oracle/designs.R tests/oracle
suppressMessages({library(jsonlite); library(fixest); library(sandwich); library(survey); library(AER)})
options(warn = -1)
folder <- commandArgs(TRUE)[1]
set.seed(1)

# A shuffled panel with holes, which also serves as a survey of firms within regions.
d <- expand.grid(year = 2001:2014, firm = 1:24)
d$region <- c("north", "south", "east", "west")[(d$firm - 1) %% 4 + 1]
d$psu <- (d$firm - 1) %/% 4 + 1
n <- nrow(d); shock <- rnorm(14)[d$year - 2000]; own <- rnorm(24)[d$firm]; u <- rnorm(n)
d$z <- round(rnorm(n), 3); d$v <- round(rnorm(n) + own, 3)
d$x <- round(d$z + shock + u, 3)
d$y <- round(d$x + d$v + shock + own + u + rnorm(n), 3)
d$event <- as.integer(runif(n) < plogis(d$x / 2))
d$w <- round(runif(n, 20, 400), 1)
d$v[sample(n, 8)] <- NA
d <- d[sample(n, 250), ]
write.csv(d, file.path(folder, "designs.csv"), row.names = FALSE)

plain <- ssc(K.adj = FALSE, G.adj = FALSE)
over_time <- list()
for (formula in c("y ~ x + v", "y ~ x + v | firm", "y ~ x + v | firm + year", "y ~ v | firm | x ~ z"))
  for (weights in list(NULL, ~w)) for (lags in c(1, 3)) {
    fit <- feols(as.formula(formula), d, weights = weights, panel.id = ~firm + year,
                 fixef.tol = 1e-10, notes = FALSE)
    table <- coeftable(fit, vcov = DK(lags), ssc = plain)
    over_time[[length(over_time) + 1]] <- list(
      formula = formula, weighted = !is.null(weights), lags = lags,
      names = I(sub("fit_", "", rownames(table))), errors = I(table[, 2]), p = I(table[, 4]))
  }

series <- d[order(d$firm, d$year), ]
newey_west <- sqrt(diag(NeweyWest(lm(y ~ x, series), lag = 3, prewhite = FALSE)))

surveys <- list()
for (strata in list(NULL, "region")) for (cluster in list(NULL, "psu"))
  for (subset in list(NULL, "firm > 6 & firm != 12")) for (model in c("lm", "glm", "ivreg")) {
    design <- svydesign(reformulate(if (is.null(cluster)) "1" else cluster), data = d, nest = TRUE,
                        strata = if (!is.null(strata)) reformulate(strata), weights = ~w)
    if (!is.null(subset)) design <- design[eval(str2lang(subset), d), ]
    fit <- switch(model,
      lm = svyglm(y ~ x + v, design),
      glm = svyglm(event ~ x + v, design, family = quasibinomial, epsilon = 1e-14),
      ivreg = svyivreg(y ~ x | z, design))
    surveys[[length(surveys) + 1]] <- list(
      strata = strata, cluster = cluster, subset = subset, model = model,
      errors = unname(SE(fit)), p = if (model != "ivreg") unname(coef(summary(fit))[, 4]))
  }

write_json(list(over_time = over_time, newey_west = unname(newey_west), surveys = surveys),
           file.path(folder, "designs.json"), digits = 12, auto_unbox = TRUE, null = "null")
