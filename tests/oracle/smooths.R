# R's loess curves and their standard errors. Arguments: the folder of tables, and the folder to write to.
suppressMessages(library(jsonlite))
arguments <- commandArgs(TRUE)
table <- function(name) read.csv(file.path(arguments[1], paste0(name, ".csv")))

curve <- function(x, y, w = rep(1, length(x)), span = 0.75) {
  places <- data.frame(x = seq(min(x), max(x), length.out = 80))
  direct <- predict(loess(y ~ x, weights = w, span = span, surface = "direct", statistics = "exact"), places, se = TRUE)
  reach <- qt(0.975, direct$df) * direct$se.fit
  list(fit = unname(direct$fit), low = unname(direct$fit - reach), high = unname(direct$fit + reach))
}

answers <- list(
  plain = with(table("mtcars"), curve(wt, mpg)),
  weighted = with(table("mtcars"), curve(wt, mpg, w = carb)),
  narrow = with(na.omit(table("airquality")[c("Temp", "Ozone")]), curve(Temp, Ozone, span = 0.4)),
  logged = with(table("mammals"), curve(log10(body), log10(brain))),
  many = with(table("Boston"), curve(lstat, medv)))
write_json(answers, file.path(arguments[2], "smooths.json"), digits = 11)
