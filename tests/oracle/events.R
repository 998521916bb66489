# fixest's answers for i() and sunab(). record_events.py runs this.
library(fixest)
setFixest_notes(FALSE)
folder <- commandArgs(TRUE)[1]
panel <- read.csv(file.path(folder, "staggered.csv"))

columns <- function(table) {
  list(names = I(rownames(table)), estimate = I(unname(table[, 1])), std_error = I(unname(table[, 2])))
}

answers <- function(formula, weights = NULL, subset = NULL, family = NULL) {
  rows <- if (is.null(subset)) panel else panel[eval(str2lang(subset), panel), ]
  options <- list(as.formula(formula), rows, fixef.tol = 1e-10, weights = if (!is.null(weights)) ~w)
  fit <- if (is.null(family)) do.call(feols, options) else do.call(fepois, c(options, glm.tol = 1e-12))
  under <- function(vcov) {
    # The classical errors of a likelihood have no correction for size, as in glm().
    is_exact <- !is.null(family) && identical(vcov, "iid")
    tested <- summary(fit, vcov = vcov, ssc = ssc(K.adj = !is_exact))
    if (!grepl("sunab", formula)) return(list(cells = columns(coeftable(tested))))
    cells <- names(fit$coefficients)
    earlier <- grep("^year::-", cells)
    b <- fit$coefficients[earlier]
    # The Wald statistic of the averages before treatment, from the rows' shares in each cell.
    used <- rows[obs(fit), ]
    cell <- paste0("year::", used$year - used$cohort, ":cohort::", used$cohort)
    totals <- tapply(if (is.null(weights)) rep(1, nrow(used)) else used$w, cell, sum)[names(b)]
    period <- sub(":cohort.*", "", names(b))
    shares <- t(sapply(unique(period), function(p) totals * (period == p) / sum(totals[period == p])))
    v <- shares %*% tested$cov.scaled[earlier, earlier] %*% t(shares)
    list(
      cells = columns(cbind(fit$coefficients, sqrt(diag(tested$cov.scaled)))),
      periods = columns(aggregate(tested, "period")),
      att = columns(aggregate(tested, "att")),
      pre_test = drop(t(shares %*% b) %*% solve(v, shares %*% b)) / nrow(v)
    )
  }
  list(
    formula = formula, weights = weights, subset = subset, family = family,
    classical = under("iid"), clustered = under(~unit)
  )
}

several <- "cohort != 2008"
cases <- list(
  answers("y ~ i(g)"),
  answers("y ~ 0 + i(g) + i(year)"),
  answers("y ~ i(g, 'b') + x | year"),
  answers("y ~ i(g, ref = c('a', 'c'))"),
  answers("y ~ i(g, x) + w"),
  answers("y ~ i(g, x, ref = TRUE)"),
  answers("y ~ w + i(year, log(w), keep = 2003:2006, ref = 2004)"),
  answers("y ~ i(year, keep = 2001:2003) | unit"),
  answers("y ~ i(year, treated, ref = 2002) + x | unit + year", weights = "w"),
  answers("y ~ i(year, treated, ref = c(2001, 2004)) | unit + year"),
  answers("count ~ i(year, treated, 2002) | unit + year", family = "poisson"),
  answers("y ~ sunab(cohort, year) | unit + year"),
  answers("y ~ sunab(cohort, year) + x | unit + year", subset = several),
  answers("y ~ x + sunab(cohort, year) | unit + year", subset = several, weights = "w"),
  answers("y ~ sunab(cohort, year, ref.p = c(-2, -1)) | unit + year", subset = several),
  answers("y ~ sunab(cohort, year) | unit + year", subset = "year < 2006 & treated == 1"),
  answers("count ~ sunab(cohort, year) + x | unit + year", subset = several, family = "poisson"),
  answers("count ~ sunab(cohort, year) | unit + year", "w", several, "poisson")
)
lines <- sapply(cases, jsonlite::toJSON, auto_unbox = TRUE, digits = I(12), null = "null")
writeLines(lines, file.path(folder, "events.jsonl"))
