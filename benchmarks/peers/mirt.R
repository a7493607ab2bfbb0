# Graded fit of a one-wave table with R's mirt, without standard errors. Prints one JSON line.
#   Rscript mirt.R DATA.csv
suppressMessages({library(jsonlite); library(mirt)})
table <- read.csv(commandArgs(TRUE)[1])
started <- Sys.time()
loglik <- extract.mirt(mirt(table, 1, "graded", verbose = FALSE), "logLik")
seconds <- as.numeric(Sys.time() - started, units = "secs")
cat(toJSON(list(seconds = seconds, loglik = loglik), auto_unbox = TRUE, digits = 10), "\n")
