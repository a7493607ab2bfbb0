// Graded items, for the TMB models.
#include <TMB.hpp>

template <class Type>
struct Graded {
  vector<Type> a;
  matrix<Type> odds;  // exp(-a b): one exp per answer is then enough

  // raw_b is item x cut-off: the first cut-off, then log gaps.
  Graded(vector<Type> log_a, matrix<Type> raw_b) : a(exp(log_a)), odds(raw_b.rows(), raw_b.cols()) {
    for (int j = 0; j < raw_b.rows(); j++) {
      Type b = raw_b(j, 0);
      for (int k = 0; k < raw_b.cols(); k++) {
        if (k > 0) b += exp(raw_b(j, k));
        odds(j, k) = exp(-a(j) * b);
      }
    }
  }

  // y is visit x item: 1..K, and 0 where missing.
  Type loglik(const matrix<int>& y, int visit, Type trait) {
    Type total = 0;
    for (int j = 0; j < y.cols(); j++) {
      int k = y(visit, j);
      if (k == 0) continue;
      Type e = exp(a(j) * trait);
      Type upper = k <= odds.cols() ? 1 / (1 + e * odds(j, k - 1)) : Type(1);
      Type lower = k > 1 ? 1 / (1 + e * odds(j, k - 2)) : Type(0);
      total += log(upper - lower);
    }
    return total;
  }
};
