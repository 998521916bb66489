# Contrasts, calibration, padding and the elastic net. The argument is this folder.
suppressMessages({library(emmeans); library(glmnet); library(lmerTest)})
folder <- commandArgs(TRUE)[1]
read <- function(name) read.csv(file.path(folder, name), stringsAsFactors = TRUE)
d <- read("large.csv")
d$dose <- factor(d$k)
counts <- read("glm_table.csv")
counts$dose <- factor(counts$site %% 4)

# Contrasts: the columns are the estimate, its error, the p-value and the two limits.
planned <- list(first = c(-1, 1 / 3, 1 / 3, 1 / 3), ends = c(1, 0, 0, -1), middle = c(0, 1, -1, 0))
columns <- function(contrasts, ...) {
  found <- summary(contrasts, infer = TRUE, ...)
  first <- match("SE", names(found))
  unname(as.matrix(found[, c(first - 1, first, match("p.value", names(found)), first + 2:3)]))
}
grid <- emmeans(lm(y ~ dose * b + x, d, weights = w), ~ dose | b)
logged <- emmeans(lm(log(y) ~ dose + b + u, d), ~ dose)
logit <- emmeans(glm(event ~ dose + x, binomial, counts), ~ dose)
probit <- emmeans(glm(event ~ dose + x, binomial("probit"), counts, epsilon = 1e-14), ~ dose)
mixed <- lmer(pos ~ dose + u + (1 | site), transform(d, pos = pos + site / 3))
contrasts <- list(
  none = columns(contrast(grid, planned)),
  holm = columns(contrast(grid, planned, adjust = "holm")),
  fdr = columns(contrast(grid, planned, adjust = "fdr")),
  bonferroni = columns(contrast(grid, planned, adjust = "bonferroni")),
  scheffe = columns(contrast(grid, planned, adjust = "scheffe")),
  poly = columns(contrast(grid, "poly")),
  total = columns(contrast(grid, list(total = c(1, 1, 0, 0)))),
  pairs_fdr = columns(pairs(grid, adjust = "fdr")),
  ratios = columns(contrast(logged, planned), type = "response"),
  pairs_ratios = columns(pairs(logged), type = "response"),
  odds = columns(contrast(logit, planned), type = "response"),
  chances = columns(contrast(regrid(probit), planned)),
  mixed = columns(contrast(emmeans(mixed, ~ dose, lmer.df = "satterthwaite"), "poly")),
  absorbed = columns(contrast(emmeans(lm(y ~ dose + x + factor(site), d), ~ dose), planned))
)
trends <- lapply(2:12, function(k) unname(t(as.matrix(poly.emmc(seq_len(k))))))

# Calibration: where the curve, and each edge of its band, crosses y.
crossings <- function(band, y, range) {
  x <- sapply(1:3, function(j) uniroot(function(x) band(x)[j] - y, range, tol = 1e-13)$root)
  c(x[1], sort(x[-1]))
}
standards <- data.frame(
  conc = rep(c(1, 2, 5, 10, 20, 40), each = 2), lab = c("p", "q"),
  signal = c(2.9, 3.3, 5.1, 5.6, 10.6, 11.9, 19.4, 21.2, 35.9, 38.3, 58.7, 63.1)
)
band <- function(fit, weight = function(x) 1, interval = "prediction") function(x) {
  predict(fit, data.frame(conc = x, lab = "q"), interval = interval, weights = weight(x))
}
line <- lm(signal ~ conc, standards)
logistic <- glm(event ~ z, binomial, counts, epsilon = 1e-14)
wald <- function(x) {
  found <- predict(logistic, data.frame(z = x), se.fit = TRUE)
  found$fit + c(0, -1, 1) * qnorm(0.975) * found$se.fit
}
by_conc <- lm(signal ~ conc, standards, weights = 1 / conc^2)
by_signal <- lm(signal ~ conc, standards, weights = 1 / signal)
calibration <- list(
  line = crossings(band(line), 25, c(0, 60)),
  beyond = crossings(band(line), 90, c(0, 90)),
  three = crossings(band(line, function(x) 3), 25, c(0, 60)),
  mean = crossings(band(line, interval = "confidence"), 25, c(0, 60)),
  quadratic = crossings(band(lm(signal ~ poly(conc, 2), standards)), 25, c(0, 40)),
  logs = crossings(band(lm(log(signal) ~ log(conc), standards)), 3, c(1, 60)),
  reciprocal = crossings(band(lm(I(1 / signal) ~ I(1 / conc), standards)), 0.15, c(1, 60)),
  held = crossings(band(lm(signal ~ conc * lab, standards)), 25, c(0, 60)),
  by_conc = crossings(band(by_conc, function(x) 1 / x^2), 25, c(1, 60)),
  by_signal = crossings(band(by_signal, function(x) 1 / 25), 25, c(1, 60)),
  ed50 = crossings(wald, 0, c(-50, 50))
)
ed50_error <- as.numeric(attr(MASS::dose.p(logistic), "SE"))

gappy <- lm(y ~ x + a, read("small.csv"), na.action = na.exclude)
padded <- lapply(list(residuals = resid, fitted = fitted, cooks = cooks.distance), function(f) {
  unname(f(gappy))
})

# The elastic net. The wide table has more columns than rows.
full <- na.omit(d[c("y", "x", "z", "u", "pos", "dose", "b", "w")])
x <- model.matrix(~ x * z + u + pos + dose + b, full)[, -1]
exact <- list(thresh = 1e-24, maxit = 1e8)
net <- function(x, y, ...) as.numeric(coef(glmnet(x, y, lambda = 0.4, control = exact, ...)))
wide <- model.matrix(~ (x + z + u + pos + w)^3, full[1:12, ])[, -1]
runs <- full$pos %/% 0.001 %% 4 + 1
tuned <- cv.glmnet(x, full$y, alpha = 0.3, foldid = runs, control = exact,
  lambda = max(glmnet(x, full$y, alpha = 0.3)$lambda) * 1e-4^(0:99 / 99))
nets <- list(
  half = net(x, full$y, alpha = 0.5), ridge = net(x, full$y, alpha = 0),
  weighted = net(x, full$y, alpha = 0.2, weights = full$w),
  offset = net(x, full$y, alpha = 0.5, offset = 3 * full$w),
  no_intercept = net(x[, 1:2], full$y, alpha = 0.5, intercept = FALSE)[-1],
  wide = net(wide, full$y[1:12], alpha = 0.5),
  folds = runs, penalties = tuned$lambda, mse = tuned$cvm,
  choices = c(tuned$lambda.min, tuned$lambda.1se)
)
answers <- list(
  contrasts = contrasts, trends = trends, standards = as.list(standards),
  calibration = calibration, ed50_error = ed50_error, padded = padded, nets = nets
)
jsonlite::write_json(answers, file.path(folder, "results.json"), digits = I(12), na = "null")
