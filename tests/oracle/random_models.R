# R's answers for the models that record.py draws. Arguments: the models, and the folder of tables.
suppressMessages({library(jsonlite); library(splines); library(car); library(sandwich)})
options(useFancyQuotes = FALSE, warn = -1)
icuSetCollate(locale = "en_US")
arguments <- commandArgs(TRUE)

printed <- function(x, from) {
  lines <- sub(" +$", "", capture.output(print(x)))
  trimws(paste(lines[grep(from, lines)[1]:length(lines)], collapse = "\n"), "right")
}
attempt <- function(value) tryCatch(suppressMessages(value), error = function(e) NULL)
errors <- function(covariance) unname(sqrt(diag(covariance)))

# For a term with no degrees of freedom R prints rounding noise, such as 4e-13, where 0 is right.
single_deletions <- function(fit) {
  table <- drop1(fit, test = "F")
  table$`Sum of Sq`[table$Df %in% 0] <- 0
  table
}

has_margins <- function(fit) {
  members <- attr(terms(fit), "factors") > 0
  known <- c(apply(members, 2, paste, collapse = ""), paste(logical(nrow(members)), collapse = ""))
  all(apply(members, 2, function(term) {
    all(sapply(which(term), function(i) paste(replace(term, i, FALSE), collapse = "")) %in% known)
  }))
}

answers <- function(model) {
  d <- read.csv(file.path(arguments[2], paste0(model$table, ".csv")), check.names = FALSE)
  # leastwise applies the subset before anything is learnt, so R is given those rows alone.
  if (!is.null(model$subset)) d <- d[which(eval(str2lang(model$subset), d)), ]
  d$.w <- if (is.null(model$weights)) 1 else eval(str2lang(model$weights), d)
  formula <- as.formula(model$formula)
  contrasts <- if (length(model$contrasts)) lapply(model$contrasts, function(x) paste0("contr.", x))
  fit <- lm(formula, d, weights = .w, contrasts = contrasts)
  is_full <- !anyNA(coef(fit))
  # R's tolerance drops some real columns, and keeps some noise. Such fits are no oracle.
  if (df.residual(fit) < 3 || kappa(qr.R(fit$qr)[1:fit$rank, 1:fit$rank, drop = FALSE]) > 1e7) return(NULL)
  used <- rownames(d) %in% names(resid(fit))
  found <- list(
    terms = I(labels(terms(fit))), names = I(names(coef(fit))), coef = I(unname(coef(fit))),
    std_error = I(errors(vcov(fit))), aic = AIC(fit),
    summary = printed(summary(fit), "Residuals:$"), anova = printed(anova(fit), "^Analysis"),
    drop1 = printed(single_deletions(fit), " Df ")
  )
  if (max(hatvalues(fit)) < 0.99) {
    found$influence <- unname(cbind(hatvalues(fit), rstudent(fit), cooks.distance(fit), covratio(fit))[1:3, ])
    found$robust <- lapply(list(
      HC1 = vcovHC(fit, "HC1"), HC3 = vcovHC(fit, "HC3"), HC4 = vcovHC(fit, "HC4"),
      cluster = vcovCL(fit, d$site[used], type = "HC1"), newey_west = NeweyWest(fit, 3, prewhite = FALSE)
    ), function(covariance) I(errors(covariance)))
  }
  if (is_full) {
    # All rows are given, since R works some statistics out afresh on new data.
    found$predict <- attempt(unname(predict(fit, d, interval = "confidence")[1:4, ]))
  }
  if (attr(terms(fit), "intercept")) {
    if (is_full) found$type2 <- attempt(I(Anova(fit, type = 2)$`Sum Sq`))
  }
  # Without its margins, a term is recoded when another goes, and R's step judges the wrong model.
  if (attr(terms(fit), "intercept") && has_margins(fit)) {
    if (is_full) {
      summed <- lapply(fit$contrasts, function(x) "contr.sum")
      refit <- lm(formula, d, weights = .w, contrasts = if (length(summed)) summed)
      found$type3 <- attempt(I(Anova(refit, type = 3)$`Sum Sq`[-1]))
    }
    fixed <- do.call(lm, list(formula, d, weights = d$.w, subset = used))
    found$step <- attempt(list(aic = AIC(step(fixed, formula, trace = 0)),
                               bic = BIC(step(fixed, k = log(sum(used)), direction = "backward", trace = 0))))
  }
  c(model, Filter(Negate(is.null), found))
}

found <- Filter(Negate(is.null), lapply(read_json(arguments[1]), function(model) attempt(answers(model))))
lines <- vapply(found, toJSON, "", auto_unbox = TRUE, digits = I(11), na = "null", null = "null")
writeLines(lines, file.path(arguments[2], "random_models.jsonl"))
