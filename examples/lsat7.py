"""Fit the 2PL and the Rasch model to real answers from the Law School Admission Test."""

import jirt

answers = jirt.datasets.lsat7()
data = jirt.read(answers)

fit = jirt.fit(jirt.Model(), data)
print(fit)

rasch = jirt.fit(jirt.Model(jirt.Rasch()), data)
print(f"\nAIC {fit.aic:.1f} for the 2PL, {rasch.aic:.1f} for the Rasch model\n")

patterns = answers.join(fit.scores()).drop_duplicates(list(answers)).sort_values("trait")
print("Scores of some answer patterns")
print(patterns.iloc[[0, 10, 20, -1]].round(3).to_string(index=False), end="\n\n")
