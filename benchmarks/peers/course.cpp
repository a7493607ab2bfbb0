// Graded items on a linear or Emax trait, for TMB's Laplace approximation.
// Scale: the first item has a = 1 and its first cut-off is 0 (fixed by `map` in tmb.R).
#include "graded.h"

template <class Type>
Type objective_function<Type>::operator()() {
  DATA_IMATRIX(y);
  DATA_IVECTOR(subject);
  DATA_VECTOR(time);
  PARAMETER_VECTOR(mean);
  PARAMETER_VECTOR(log_sd);
  PARAMETER_VECTOR(log_et50);  // empty for a linear trait
  PARAMETER_VECTOR(log_a);
  PARAMETER_MATRIX(raw_b);
  PARAMETER_MATRIX(z);  // subject x (baseline, slope or emax)

  Graded<Type> items(log_a, raw_b);
  vector<Type> sd = exp(log_sd), et50 = exp(log_et50);
  parallel_accumulator<Type> nll(this);
  for (int i = 0; i < z.rows(); i++)
    nll -= dnorm(z(i, 0), Type(0), Type(1), true) + dnorm(z(i, 1), Type(0), Type(1), true);
  for (int v = 0; v < y.rows(); v++) {
    int i = subject(v);
    Type shape = et50.size() ? time(v) / (et50(0) + time(v)) : time(v);
    nll -= items.loglik(y, v, mean(0) + sd(0) * z(i, 0) + (mean(1) + sd(1) * z(i, 1)) * shape);
  }
  return nll;
}
