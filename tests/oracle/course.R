# R's answers for the idioms of a course. Arguments: the folder of tables, and the folder to write to.
suppressMessages({library(jsonlite); library(splines); library(car)})
invisible(Sys.setlocale("LC_TIME", "C"))
arguments <- commandArgs(TRUE)
table <- function(name, ...) read.csv(file.path(arguments[1], paste0(name, ".csv")), stringsAsFactors = TRUE, ...)
printed <- function(x) paste(sub(" +$", "", capture.output(print(x))), collapse = "\n")
year <- function(x) as.POSIXlt(x)$year + 1900
month <- function(x) as.POSIXlt(x)$mon + 1

d <- table("mtcars", row.names = 1)
d$day <- as.Date("2019-11-20") + 23 * (0:31)
d$g <- factor(rep(c("b", "a", "c", "a"), 8))
formulas <- c(
  "d$mpg ~ d$wt * d$g + log(d$hp)", "mpg ~ as.integer(wt) + as.double(hp) + as.logical(am)",
  "mpg ~ as.integer(-wt) + as.integer(factor(g)) + as.vector(scale(hp)) + c(scale(qsec))",
  "mpg ~ as.ordered(cyl) + droplevels(factor(g))", "mpg ~ reorder(g, wt) + reorder(cyl, -hp, median)",
  "mpg ~ reorder(factor(carb), wt, FUN = length) + reorder(g, hp, max, decreasing = TRUE)",
  "asin(sqrt(mpg/40)) ~ acos(drat/5) + atan(wt) + asinh(hp) + logb(disp, 3)",
  "logit(mpg/40) ~ qlogis(drat/5) + qnorm(qsec/25) + plogis(wt) + atanh(hp/400)",
  "rank(mpg) ~ rank(wt) + rank(-hp, ties.method = \"min\") + rank(carb, ties.method = \"max\")",
  "mpg ~ cut(wt, seq(1.5, 5.5, length.out = 4)) + ns(hp, knots = seq(100, 200, 50), Boundary.knots = range(hp))",
  "mpg ~ cut(drat, seq(2.7, 5.1, by = 0.6)) + bs(wt, knots = rep(3, 2))",
  "mpg ~ factor(carb, levels = c(1:4, 6, 8), labels = rep(c(\"few\", \"many\"), each = 3))",
  "mpg ~ factor(carb, levels = c(1:4, 6, 8), labels = rep(c(\"few\", \"many\"), c(2, 4)))",
  "mpg ~ I(wt/sum(wt)) + I(hp/var(hp)) + I(qsec/length(qsec)) + I((disp - min(disp))/diff(range(disp)))",
  "mpg ~ cbind(wt, log(hp)) + cbind(qsec^2, sqrt(drat)) + cbind(size = disp, am)",
  "mpg ~ polym(wt, hp, degree = 2)",
  "mpg ~ C(g, sum) + C(factor(cyl), contr.helmert) + C(factor(gear), poly)",
  "mpg ~ wt * C(g, base = 2) + C(factor(cyl), SAS) + C(ordered(gear), treatment)",
  "mpg ~ year(day) + month(day) + weekdays(day) + quarters(day)",
  "mpg ~ format(day, \"%Y\") + months(day, TRUE)", "mpg ~ format(day, \"%Y-%m\")",
  "mpg ~ as.numeric(format(day, \"%j\"))"
)
named <- function(fit) list(names = names(coef(fit)), coef = unname(coef(fit)))
parts <- function(fit) {
  found <- predict(fit, type = "terms")
  list(parts = unname(found[1:3, ]), constant = attr(found, "constant"))
}
own <- cbind(trend = c(-1, 0, 1), bend = c(1, 1, -2))
mixed <- data.frame(a = c(TRUE, FALSE, NA, TRUE), t = as.Date("2020-01-01") + c(0, 3, NA, 50),
                    big = c(123456, 234567, 1e7, 3), f = factor(c("a", NA, "b", "b")))
many <- data.frame(x = factor(c(letters, "c", "c", "k", NA)), y = 1:30 * 1e-7, a_long_name_for_a_column = 1:30)
tables <- c("airquality", "Boston", "Carseats", "cherry", "longley", "warpbreaks")

write_json(list(
  idioms = sapply(formulas, function(f) named(lm(as.formula(f), d)), simplify = FALSE),
  own_contrasts = named(lm(mpg ~ wt * g, d, contrasts = list(g = own))),
  repeats = printed(coef(summary(lm(mpg ~ wt, d, subset = c(9, 1, 1, 2, 5, 5, 5, 20))))),
  terms = list(plain = parts(lm(mpg ~ poly(wt, 2) + g * hp, d)), weighted = parts(lm(mpg ~ wt + g, d, weights = hp)),
               no_intercept = parts(lm(mpg ~ 0 + g + wt, d))),
  tables = sapply(tables, function(name) printed(summary(table(name))), simplify = FALSE),
  mixed = printed(summary(mixed)), many = printed(summary(many)),
  vectors = list(ozone = printed(summary(table("airquality")$Ozone)), g = printed(summary(d$g)),
                 truth = printed(summary(mixed$a)), big = printed(summary(mixed$big)),
                 residuals = printed(summary(resid(lm(mpg ~ wt, d)))))
), file.path(arguments[2], "course.json"), auto_unbox = TRUE, digits = I(13), na = "null")
