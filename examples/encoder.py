"""Train an encoder from sensor readings to a trait, through the likelihood of a questionnaire's answers."""

import equinox as eqx
import jax
import numpy as np
import optax
import pandas as pd

import jirt

# Twelve readings a subject, of which the trait is a curved function; and eight four-point questions, with gaps.
random = np.random.default_rng(0)
readings = random.normal(size=(6000, 12)).astype(np.float32)
trait = np.tanh(readings[:, :4].sum(1)) + 0.6 * readings[:, 4] * readings[:, 5]
noisy = random.uniform(1, 2, 8) * trait[:, None] + random.logistic(size=(6000, 8))
table = pd.DataFrame(1 + np.digitize(noisy, [-1.5, 0, 1.5])).add_prefix("q").mask(random.random((6000, 8)) < 0.2)

data = jirt.read(table[:5000])
head = jirt.ItemHead(jirt.Model(jirt.Graded()), data)
answers = head.encode(data)
model = eqx.nn.MLP(12, "scalar", 64, 2, jax.nn.gelu, key=jax.random.key(0)), head
optimiser = optax.adamw(optax.cosine_decay_schedule(1e-2, 1000), weight_decay=0.01)


def loss(model, readings, answers):
    encoder, head = model
    return -head(jax.vmap(encoder)(readings), answers).sum(1).mean()


@eqx.filter_jit
def step(model, state, readings, answers):
    gradient = eqx.filter_grad(loss)(model, readings, answers)
    updates, state = optimiser.update(gradient, state, eqx.filter(model, eqx.is_array))
    return eqx.apply_updates(model, updates), state


state = optimiser.init(eqx.filter(model, eqx.is_array))
for batch in random.integers(5000, size=(1000, 128)):
    model, state = step(model, state, readings[batch], answers[batch])

encoder, head = model
print(head.item_params.head(4).round(2).to_string())
predicted, scored = jax.vmap(encoder)(readings[5000:]), jirt.fit(jirt.Model(), data).scores(table[5000:])["trait"]
print("\nCorrelation with the true trait, in 1,000 new subjects")
print(f"  the encoder, from readings alone: {abs(np.corrcoef(predicted, trait[5000:])[0, 1]):.2f}")
print(f"  scores, from their answers:       {np.corrcoef(scored, trait[5000:])[0, 1]:.2f}")
