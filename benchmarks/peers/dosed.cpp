// The model of examples/dosing.py, by classical Runge-Kutta steps. Concentrations are known, so they come as data.
#include "graded.h"

template <class Type>
Type objective_function<Type>::operator()() {
  DATA_IMATRIX(y);
  DATA_VECTOR(log_crp);
  DATA_IVECTOR(day);           // of each row; a subject's rows are together and in order
  DATA_IVECTOR(subject);
  DATA_VECTOR(widths);         // of each of a day's steps
  DATA_MATRIX(concentration);  // at each step's start, middle and end in turn, by subject
  DATA_IVECTOR(is_dosed);
  PARAMETER(slope);
  PARAMETER(effect);
  PARAMETER(imax);
  PARAMETER_VECTOR(log_mean);  // marker0, ic50, kout
  PARAMETER_VECTOR(log_sd);    // marker0, ic50, the measurement
  PARAMETER(raw_corr);
  PARAMETER_VECTOR(log_a);
  PARAMETER_MATRIX(raw_b);
  PARAMETER_MATRIX(z);  // subject x (baseline, marker0, ic50)

  Graded<Type> items(log_a, raw_b);
  vector<Type> sd = exp(log_sd);
  Type corr = tanh(raw_corr), kout = exp(log_mean(2));
  parallel_accumulator<Type> nll(this);
  for (int i = 0, v = 0; i < z.rows(); i++) {
    Type log_marker0 = log_mean(0) + sd(0) * (corr * z(i, 0) + sqrt(1 - corr * corr) * z(i, 1));
    Type ic50 = exp(log_mean(1) + sd(1) * z(i, 2)), share = 1, total = 0;  // share = marker / marker0
    auto production = [&](int k) { return 1 - imax * concentration(k, i) / (ic50 + concentration(k, i)); };
    for (int k = 0; k < 3; k++) total += dnorm(z(i, k), Type(0), Type(1), true);
    Type first = production(0);
    for (int step = 0; v < y.rows() && subject(v) == i; v++) {
      for (; is_dosed(i) && step < day(v) * widths.size(); step++) {
        Type h = kout * widths(step % widths.size()), middle = production(2 * step + 1), last = production(2 * step + 2);
        Type k1 = first - share, k2 = middle - (share + h / 2 * k1), k3 = middle - (share + h / 2 * k2);
        share += h / 6 * (k1 + 2 * (k2 + k3) + last - (share + h * k3));
        first = last;
      }
      total += items.loglik(y, v, z(i, 0) + slope * Type(day(v) / 84.0) + effect * (share - 1));
      total += dnorm(log_crp(v), log_marker0 + log(share), sd(2), true) - log_crp(v);
    }
    nll -= total;
  }
  return nll;
}
