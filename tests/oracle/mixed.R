# lmerTest's printed summaries, aov's split plot and nlme's gls, on the example tables.
# Arguments: the folder of those tables, and the folder to write to.
suppressMessages({library(jsonlite); library(nlme); library(lmerTest)})
options(useFancyQuotes = FALSE, width = 100)
arguments <- commandArgs(TRUE)
table_of <- function(name) read.csv(file.path(arguments[1], paste0(name, ".csv")))
control <- lmerControl("bobyqa", optCtrl = list(rhoend = 1e-10, maxfun = 1e5))

printed <- function(name, formula, reml = TRUE) {
  d <- table_of(name)
  fit <- lmer(as.formula(formula), d, REML = reml, control = control)
  list(table = name, formula = formula, reml = reml, lines = capture.output(summary(fit)))
}
summaries <- list(
  printed("sleepstudy", "Reaction ~ Days + (Days | Subject)"),
  printed("sleepstudy", "Reaction ~ Days + (Days || Subject)"),
  printed("sleepstudy", "Reaction ~ Days + (1 | Subject)", reml = FALSE),
  printed("Oats", "yield ~ Variety + nitro + (1 | Block/Variety)")
)

strata <- summary(aov(yield ~ Variety * factor(nitro) + Error(Block/Variety), table_of("Oats")))
split_plot <- do.call(rbind, lapply(unname(strata[-1]), function(stratum) {
  rows <- stratum[[1]]
  tested <- head(rows, -1)
  data.frame(df = tested$Df, df_residual = tail(rows$Df, 1), statistic = tested$`F value`,
             p_value = tested$`Pr(>F)`)
}))

# tests/estimators/test_repeated_measures.py makes the same gaps and weights.
sleep <- table_of("sleepstudy")
sleep$w <- 1 + (sleep$Subject + sleep$Days) %% 3
gapped <- sleep[(sleep$Subject + 3 * sleep$Days) %% 7 > 1, ]
visits <- sleep[(sleep$Subject + 3 * sleep$Days) %% 7 > 0 & sleep$Days < 3, ]
trial <- na.omit(table_of("BtheB"))
trial$visit <- as.integer(factor(trial$month))
of_gls <- function(formula, d, ...) {
  tight <- glsControl(500, 500, tolerance = 1e-12, msTol = 1e-14)
  fit <- gls(formula, d, ..., control = tight)
  list(coef = unname(coef(fit)), std_error = unname(sqrt(diag(vcov(fit)))), sigma = fit$sigma,
       correlations = unname(coef(fit$modelStruct$corStruct, unconstrained = FALSE)),
       log_likelihood = c(logLik(fit)), aic = AIC(fit), bic = BIC(fit))
}
by_day <- corAR1(0.5, ~ Days | Subject)
repeated <- list(
  complete = of_gls(Reaction ~ Days, sleep, by_day),
  gapped = of_gls(Reaction ~ Days, gapped, by_day),
  weighted = of_gls(Reaction ~ Days, gapped, by_day, varFixed(~ I(1 / w))),
  one_series = of_gls(Reaction ~ Days, gapped[gapped$Subject == 308, ], corAR1(0.5, ~ Days)),
  dropouts = of_gls(bdi ~ baseline + treatment * factor(month), trial,
                    corSymm(form = ~ visit | patient), varIdent(form = ~ 1 | visit)),
  missed_visits = of_gls(Reaction ~ Days, visits,
                         corSymm(form = ~ I(Days + 1) | Subject), varIdent(form = ~ 1 | Days))
)

write_json(list(summaries = summaries, split_plot = as.list(split_plot), gls = repeated),
           file.path(arguments[2], "mixed.json"), auto_unbox = TRUE, digits = I(12), pretty = TRUE)
