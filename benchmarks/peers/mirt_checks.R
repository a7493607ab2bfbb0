# Times S-X2, infit and M2 in R's mirt on a one-wave table, after a fit that is not timed. Prints one JSON line.
#   Rscript mirt_checks.R DATA.csv [ITEMTYPE [OPTIONS]]
suppressMessages({library(jsonlite); library(mirt)})
given <- commandArgs(TRUE)
arguments <- replace(c("", "graded", ""), seq_along(given), given)
options <- c(list(itemtype = arguments[2], verbose = FALSE), eval(parse(text = sprintf("list(%s)", arguments[3]))))
invisible(mirtCluster(spec = NULL, omp_threads = parallel::detectCores()))
fit <- do.call(mirt, c(list(read.csv(arguments[1]), 1), options))
timed <- function(call) {
  seconds <- system.time(table <- call)[["elapsed"]]
  list(seconds = seconds, table = as.list(table))
}
cat(toJSON(list(
  items = timed(itemfit(fit, c("S_X2", "infit"))), S_X2 = timed(itemfit(fit)),
  C2 = timed(M2(fit, type = "C2")), `M2*` = timed(M2(fit, type = "M2*"))
), auto_unbox = TRUE, digits = 10), "\n")
