# R's answers on the classic tables. Arguments: the folder of tables, and the folder to write to.
suppressMessages(for (name in c("jsonlite", "splines", "car", "lmtest", "leaps", "emmeans", "sandwich")) library(name, character.only = TRUE))
options(useFancyQuotes = FALSE, warn = -1)
icuSetCollate(locale = "en_US")
arguments <- commandArgs(TRUE)
table <- function(name, ...) read.csv(file.path(arguments[1], paste0(name, ".csv")), ...)
printed <- function(x) paste(sub(" +$", "", capture.output(print(x))), collapse = "\n")
seeded <- function(seed, value) { set.seed(seed); value }
tests <- function(fit) lapply(list(bptest(fit), dwtest(fit), resettest(fit), shapiro.test(resid(fit))),
                              function(test) unname(c(test$statistic, test$p.value)))

mtcars <- table("mtcars", row.names = 1); boston <- table("Boston"); seats <- table("Carseats")
cars <- lm(mpg ~ wt * factor(cyl) + vs + log(hp), mtcars)
plain <- lm(mpg ~ wt + hp + factor(cyl), mtcars)
weighted <- lm(mpg ~ wt + hp, mtcars, weights = carb - 1)
lonely <- lm(mpg ~ wt + factor(carb), mtcars)
cells <- lm(mpg ~ factor(cyl) * factor(gear), mtcars)
breaks <- lm(breaks ~ wool * tension, table("warpbreaks"))
subsets <- summary(regsubsets(medv ~ ., boston, nvmax = 13))
words <- c("b", "B", "a", "A", "é", "E", "e", "f", "_x", "a b", "ab", "a-b", "10", "9", "ø", "o", "p", "ß", "st", "<5", "Zoo", "zoo")
ties <- c(0.15, 0.25, 0.35, 0.45, 0.55, 0.65, 1.15, 2.5, -0.45, 2.675, 1234.565)
tied <- c(rep(0, 30), 1:20)
means <- function(grid) unname(as.matrix(summary(grid, infer = TRUE)[, c(attr(summary(grid), "estName"), "SE", "lower.CL", "p.value")]))

write_json(list(
  printed = list(
    confint = printed(confint(plain, level = 0.9)), vcov = printed(vcov(plain)), coef = printed(coef(cars)),
    model = printed(cars), cor = printed(cor(mtcars[1:4])), vif = printed(vif(plain)),
    predict = printed(predict(plain, mtcars[1:3, ], interval = "prediction")),
    type2 = printed(Anova(plain)), nested = printed(anova(lm(mpg ~ wt, mtcars), lm(mpg ~ wt + hp, mtcars), plain)),
    add1 = printed(add1(plain, ~ .^2 + qsec, test = "F")), hypothesis = printed(linearHypothesis(plain, "wt = 1")),
    few_rows = printed(summary(lm(mpg ~ wt, mtcars[1:5, ]))), no_df = printed(summary(lm(mpg ~ wt + qsec + disp, mtcars[1:3, ]))),
    zero_weights = printed(summary(weighted)), no_terms = printed(summary(lm(mpg ~ 0, mtcars)))
  ),
  influence = lapply(list(weighted = weighted, lonely = lonely), function(fit) list(
    rows = names(hatvalues(fit)), dfbetas = unname(dfbetas(fit)),
    measures = unname(cbind(hatvalues(fit), rstandard(fit), rstudent(fit), cooks.distance(fit), dffits(fit), covratio(fit))))),
  tests = list(few = tests(plain), many = tests(lm(Sales ~ Price + Age + ShelveLoc, seats))),
  austres = list(y = c(austres), durbin_watson = with(dwtest(lm(c(austres) ~ seq_along(austres))), unname(c(statistic, p.value)))),
  lowess = lapply(list(lowess(boston$lstat, boston$medv), lowess(mtcars$cyl, mtcars$mpg)), `[[`, "y"),
  means = list(
    cars = means(emmeans(cars, "cyl")), cars_pairs = means(pairs(emmeans(cars, "cyl"))),
    robust = means(emmeans(cars, "cyl", vcov. = vcovHC(cars, "HC3"))),
    within = means(emmeans(breaks, ~ tension | wool)), within_pairs = means(pairs(emmeans(breaks, ~ tension | wool))),
    empty_cell = means(emmeans(cells, "cyl"))
  ),
  robust_f = waldtest(plain, vcov = vcovHC(plain, "HC3"))$F[2],
  robust_hypothesis = linearHypothesis(plain, c("wt = 10 * hp", "factor(cyl)6 = 1"), vcov. = vcovHC(plain, "HC2"))$F[2],
  # With weights powerTransform only approximates the likelihood, so that is maximised directly.
  boxcox = unname(c(powerTransform(plain)$lambda, optimize(function(power) {
    logLik(lm(I((mpg^power - 1) / power) ~ wt + hp, mtcars, weights = carb)) + (power - 1) * sum(log(mtcars$mpg))
  }, c(0.1, 1), maximum = TRUE)$maximum)),
  subsets = subsets[c("rss", "rsq", "adjr2", "cp", "bic")],
  words = words, sorted = sort(words), ties = ties, rounded = list(round(ties), round(ties, 1), round(ties, 2)),
  tied_spline = unname(ns(tied, df = 3)[29:33, ]),
  beyond = unname(predict(lm(mpg ~ ns(hp, 3) + bs(wt, 4) + poly(qsec, 2), mtcars), data.frame(hp = c(10, 500), wt = c(1, 6), qsec = c(10, 30)))),
  random = list(
    runif = seeded(-7, runif(700, c(0, 5), 5))[695:700], rnorm = seeded(2024, rnorm(5, 1:2, c(1, 0, 3))),
    shuffle = seeded(3, sample(10)), replace = seeded(4, sample(70000, 5, TRUE)), items = seeded(5, sample(letters, 4)),
    sparse = seeded(6, sample(2e7, 4)), powers = seeded(7, c(sample(65536, 3), sample(1, 1), sample(2, 5, TRUE))),
    coin = seeded(8, sample(2, 12, TRUE, c(0.5, 0.5))), tied = seeded(9, sample(6, 30, TRUE, c(1, 2, 1, 3, 2, 1))),
    weighted = seeded(10, sample(7, 5, FALSE, c(1, 1, 4, 2, 2, 1, 3)))
  )
), file.path(arguments[2], "classics.json"), auto_unbox = TRUE, digits = I(13), na = "null")
