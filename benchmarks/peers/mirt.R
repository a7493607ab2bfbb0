# Fits a one-wave table with R's mirt, without standard errors. Prints one JSON line.
#   Rscript mirt.R DATA.csv [ITEMTYPE [STRUCTURE [OPTIONS]]]
# STRUCTURE is one, correlated, bifactor or a number of traits to explore. An item belongs to the group before the _ in
# its name. OPTIONS are more arguments, such as 'quadpts = 61, TOL = 1e-6'.
suppressMessages({library(jsonlite); library(mirt)})
given <- commandArgs(TRUE)
arguments <- replace(c("", "graded", "one", ""), seq_along(given), given)
table <- read.csv(arguments[1])
group <- as.integer(factor(sub("_.*", "", names(table))))
options <- c(list(itemtype = arguments[2], verbose = FALSE), eval(parse(text = sprintf("list(%s)", arguments[4]))))
correlated <- function() {
  pattern <- outer(group, seq_len(max(group)), "==") * 1
  colnames(pattern) <- paste0("F", seq_len(max(group)))
  mirt.model(pattern, COV = diag(max(group)) == 0)
}
invisible(mirtCluster(spec = NULL, omp_threads = parallel::detectCores()))
set.seed(1)
started <- Sys.time()
fit <- switch(arguments[3],
  one = do.call(mirt, c(list(table, 1), options)),
  correlated = do.call(mirt, c(list(table, correlated()), options)),
  bifactor = do.call(bfactor, c(list(table, group), options)),
  do.call(mirt, c(list(table, as.integer(arguments[3])), options))
)
seconds <- as.numeric(Sys.time() - started, units = "secs")
values <- coef(fit, simplify = TRUE, rotate = "oblimin", verbose = FALSE)
cat(toJSON(list(
  seconds = seconds, loglik = extract.mirt(fit, "logLik"), converged = extract.mirt(fit, "converged"),
  items = as.data.frame(values$items), cov = values$cov
), auto_unbox = TRUE, digits = 10), "\n")
