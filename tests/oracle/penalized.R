# glmnet's coefficients, for tests/estimators/test_penalized.py. The second argument is the folder to write to.
suppressMessages(library(glmnet))
d <- mtcars
x <- model.matrix(~ wt + hp + qsec + factor(cyl) + am, d)[, -1]
exact <- list(thresh = 1e-22, maxit = 1e8)
lasso <- function(...) as.numeric(coef(glmnet(x, d$mpg, lambda = 0.3, control = exact, ...)))
runs <- (seq_len(32) - 1) %% 4 + 1
tuned <- cv.glmnet(x, d$mpg, foldid = runs, weights = d$carb, control = exact,
  lambda = max(glmnet(x, d$mpg, weights = d$carb)$lambda) * 1e-4^(0:99 / 99))
answers <- list(
  plain = lasso(), weighted = lasso(weights = d$carb), offset = lasso(offset = d$drat),
  no_intercept = lasso(intercept = FALSE)[-1],
  penalties = tuned$lambda, mse = tuned$cvm, std_error = tuned$cvsd,
  choices = c(tuned$lambda.min, tuned$lambda.1se)
)
jsonlite::write_json(answers, file.path(commandArgs(TRUE)[2], "penalized.json"), digits = 10)
