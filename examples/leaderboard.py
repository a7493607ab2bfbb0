"""Rank language models from a table of right and wrong answers, and find a short test that ranks them alike."""

import numpy as np
import pandas as pd
from scipy.special import expit

import jirt

# Simulated: a row a model and a column a question. A quarter of the questions tell little of ability.
random = np.random.default_rng(0)
ability, difficulty = random.normal(size=(200, 1)), random.normal(0, 1.3, 1500)
slope = random.lognormal(0.1, 0.4, 1500) * random.choice([0.15, 1], 1500, p=[0.25, 0.75])
right = random.random((200, 1500)) < expit(slope * (ability - difficulty))
table = pd.DataFrame(right.astype(int)).add_prefix("q").assign(model=[f"model-{k}" for k in range(200)])
known, new = table[:150], table[150:]

fit = jirt.fit(jirt.Model(priors="weak"), jirt.read(known, id="model"))
scores = fit.scores().set_index("model")
ranks = pd.DataFrame(random.normal(scores["trait"], scores["se"], (2000, 150)), columns=scores.index)
ranks = ranks.rank(axis=1, ascending=False).quantile([0.025, 0.975]).round().astype(int)
scores = scores.assign(lower=scores["trait"] - 1.96 * scores["se"], upper=scores["trait"] + 1.96 * scores["se"])
scores = scores.assign(best_rank=ranks.iloc[0], worst_rank=ranks.iloc[1])
print(f"{fit.n_subjects} models, {fit.n_answers:,} answers; converged: {fit.converged}")
print(scores.nlargest(8, "trait").round(2).to_string())

# Each question in turn is the one that most lowers the mean error variance over the models' abilities.
curves = fit.information(kind="item", traits=scores["trait"].quantile(np.linspace(0.02, 0.98, 15)))
information = curves.pivot(index="item", columns="trait", values="information")
short = []
for _ in range(50):
    short.append((1 / (1 + information.loc[short].sum() + information.drop(short))).mean(axis=1).idxmin())

print(f"\nThe most informative questions: {', '.join(short[:8])}, ...")
print("Rank correlation with the whole test, for 50 new models")
whole = fit.scores(new)["trait"]
for name, questions in {"chosen": short, "random": random.choice(information.index, 50, replace=False)}.items():
    print(f"  50 {name} questions: {fit.scores(new[['model', *questions]])['trait'].corr(whole, 'spearman'):.3f}")
