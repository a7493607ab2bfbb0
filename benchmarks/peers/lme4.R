# Mixed models of the `markers` workload by lme4. Prints one JSON line.
#   Rscript lme4.R DATA.csv
suppressMessages({library(jsonlite); library(lme4)})
table <- read.csv(commandArgs(TRUE)[1])
exact <- glmerControl(optimizer = "bobyqa", tolPwrss = 1e-12)
said <- function(fit, constant = 0) {
  list(loglik = as.numeric(logLik(fit)) + constant, fixed = fixef(fit), sdcor = as.data.frame(VarCorr(fit))$sdcor)
}
# With more than one node, glmer's log-likelihood is relative to the saturated model's.
saturated <- sum(dpois(table$events, table$events, log = TRUE))
negative <- glmer.nb(events ~ time + (1 | id), table, control = exact)
cat(toJSON(list(
  normal = said(lmer(level ~ time + (time | id), table, REML = FALSE, control = lmerControl(optimizer = "bobyqa"))),
  poisson = said(glmer(events ~ time + (1 | id), table, poisson, nAGQ = 25, control = exact), saturated),
  laplace = said(glmer(events ~ time + (time | id), table, poisson, control = exact)),
  negative = c(said(negative), theta = getME(negative, "glmer.nb.theta"))
), auto_unbox = TRUE, digits = 10), "\n")
