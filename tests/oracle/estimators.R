# Robust, GLS and absorbed fits of the classic tables. Run by record.py.
suppressMessages({library(jsonlite); library(robustbase); library(MASS); library(nlme); library(fixest)})
folders <- commandArgs(TRUE)
read <- function(name) read.csv(file.path(folders[1], paste0(name, ".csv")))
set.seed(1)

models <- list(
  c("delivery", "Time ~ Cases + Distance", ""), c("mammals", "log(brain) ~ log(body)", ""),
  c("cherry", "Volume ~ Diam + Height - 1", ""), c("bac", "BAC ~ 1", ""),
  c("mtcars", "mpg ~ wt + factor(cyl)", "hp"), c("airquality", "Ozone ~ Solar.R + Wind * Temp", ""),
  c("CPS1985", "wage ~ education + occupation + gender", ""), c("Boston", "medv ~ lstat + rm", "dis"))
fits <- lapply(models, function(m) {
  d <- read(m[1]); f <- as.formula(m[2]); environment(f) <- environment()
  d$w <- if (m[3] == "") 1 else d[[m[3]]]; d$v <- 1 / d$w
  mm <- lmrob(f, d, weights = w, control = lmrob.control(nResample = 5000, k.max = 2000, max.it = 500))
  huber <- rlm(f, d, weights = w, acc = 1e-12, maxit = 1000)
  d$place <- seq_len(nrow(d))
  ar <- gls(f, d, corAR1(form = ~place), varFixed(~v), na.action = na.omit)
  figures <- function(fit, s) list(coef = unname(coef(fit)), se = unname(sqrt(diag(vcov(fit)))), sigma = s)
  list(data = m[1], formula = m[2], weights = m[3], mm = figures(mm, mm$scale),
       huber = figures(huber, huber$s), ar1 = figures(ar, ar$sigma),
       huber_robust = if (m[3] == "") lapply(c(HC0 = "HC0", HC1 = "HC1", HC2 = "HC2", HC3 = "HC3"),
                                             function(x) unname(sqrt(diag(sandwich::vcovHC(huber, x))))),
       rho = unname(coef(ar$modelStruct$corStruct, FALSE)))
})

d <- read("Fatalities")[-c(2:7, 20, 50:55, 100), ]; d$region <- substr(d$state, 1, 1)
panels <- list()
for (effects in c("state", "year + state", "state + year + floor(drinkage)")) {
  for (by in c("state", "region", "year", "state + year")) {
    f <- paste("log(fatal / pop) ~ beertax + unemp |", effects)
    fit <- feols(as.formula(f), d, weights = ~pop, cluster = as.formula(paste("~", by)), fixef.tol = 1e-10, notes = FALSE)
    panels[[length(panels) + 1]] <- list(
      formula = f, by = by, tidy = unname(unclass(coeftable(fit))[, ]),
      figures = unname(c(nobs(fit), r2(fit, c("r2", "ar2", "wr2")))), effects = unname(fixef(fit)$state))
  }
}
write_json(list(fits = fits, panels = panels), file.path(folders[2], "estimators.json"), digits = 12, auto_unbox = TRUE)
