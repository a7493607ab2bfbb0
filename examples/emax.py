"""A disease that levels off, and a treatment that lowers where it ends: simulate, fit, predict and forecast."""

import pandas as pd

import jirt

design = pd.DataFrame(
    [
        (subject, week, "active" if subject % 2 else "placebo")
        for subject in range(300)
        for week in (0, 4, 8, 16, 28, 52)
    ],
    columns=["id", "week", "arm"],
)
truth = {"emax.mean": 1.6, "emax.arm[active]": -0.7, "emax.sd": 0.6, "et50.mean": 12, "occasion.sd": 0.3}
for k in range(1, 9):
    truth |= {f"a[q{k}]": 1 + k / 8} | {f"b[q{k},{c}|{c + 1}]": 1.1 * c - k / 5 for c in range(3)}

model = jirt.Model(jirt.Graded(), jirt.Emax(emax=jirt.Random("arm"), occasion=True))
visits = jirt.read(design, id="id", time="week", items=[], reference={"arm": "placebo"})
data = jirt.simulate(model, truth, visits, seed=1)

fit = jirt.fit(model, data)
print(fit)

print("\nThe mean total score in each arm")
print(fit.predict([0, 16, 52], kind="population", scale="total", by="arm").round(2).to_string(index=False))
fit.predict(kind="population", scale="total", by="arm").plot().savefig("emax_arms.png", dpi=120)

print("\nTwo subjects' total scores at later visits, from their first three")
so_far = jirt.read(data.to_frame().query("id < 2 and week <= 8"), id="id", time="week", items="q*")
print(fit.predict([28, 52], data=so_far, scale="total", interval="prediction").round(1).to_string(index=False))
