"""`jirt.objective`, `jirt.ItemHead` and the scikit-learn transformer, inside single-precision programs."""

import pickle

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import jirt
from benchmarks import workloads
from jirt.sklearn import TraitTransformer

LINEAR = jirt.Model(latent=jirt.Linear(correlated=True))


@pytest.fixture(scope="module")
def uneven():
    """Weighted subjects with one to five visits."""
    table = workloads.tutorial(np.random.default_rng(2), 60)
    table = table[table["time"] <= table["id"] / 2].assign(w=lambda table: 1 + table["id"] % 3)
    return jirt.read(table, id="id", time="time", weights="w")


@pytest.fixture(scope="module")
def objective(uneven):
    with pytest.MonkeyPatch.context() as patch:  # several shapes, and several blocks of each
        patch.setattr("jirt.data.blocks._CELLS_WORTH_A_SHAPE", 100)
        patch.setattr("jirt.model.placing._CELLS", 1)
        return jirt.objective(LINEAR, uneven, method=jirt.Quadrature(3))


def exact(objective, x, data):
    return jirt.loglik(LINEAR, objective.to_params(x), data, method=jirt.Quadrature(3))


def test_the_value_and_gradient_are_those_of_loglik(objective, uneven):
    x = objective.initial + 0.05
    value, gradient = jax.jit(jax.value_and_grad(objective))(x)
    assert (value.dtype, gradient.dtype, jax.config.jax_enable_x64) == (jnp.float32, jnp.float32, False)
    assert value == pytest.approx(exact(objective, x, uneven), rel=1e-6)
    step = 1e-6 * np.random.default_rng(0).normal(size=len(x))
    rise = exact(objective, np.float64(x) + step, uneven) - exact(objective, np.float64(x) - step, uneven)
    assert gradient @ step == pytest.approx(rise / 2, rel=1e-4)


@pytest.mark.filterwarnings("error:Explicitly requested dtype")
def test_minibatches_under_jit_grad_vmap_and_scan(objective, uneven):
    x, batches = objective.initial, jnp.asarray(np.random.default_rng(0).permutation(60).reshape(3, 20))
    whole, each = jax.grad(objective)(x), objective.by_subject(x)
    mapped = jax.vmap(jax.jit(jax.grad(objective)), (None, 0))(x, batches)
    scanned = jax.grad(lambda x: jax.lax.scan(lambda _, some: (None, objective(x, some)), None, batches)[1].sum())(x)
    for found in (mapped.sum(0), scanned):
        np.testing.assert_allclose(found, whole, rtol=1e-4, atol=1e-3)
    assert each[np.array([4, 59])].sum() == pytest.approx(exact(objective, x, uneven.subset([5, 60])), rel=1e-5)
    rows = jax.jit(jax.jacrev(objective.by_subject))(x, batches[0])
    np.testing.assert_allclose(rows.sum(0), mapped[0], rtol=1e-4, atol=1e-3)
    assert np.isnan(objective(x, batches[0].at[0].set(-1)))
    with pytest.raises(jirt.ModelError, match="vmap for several"):
        objective(jnp.stack([x, x]))


def test_the_maps_and_the_curvature_agree_with_a_fit(lsat, lsat_fit):
    objective = jirt.objective(jirt.Model(), lsat)
    with jax.enable_x64():
        x = objective.from_params(lsat_fit.params)
        pd.testing.assert_series_equal(objective.to_params(x), lsat_fit.params, check_names=False, atol=1e-9)
        assert objective(x) == pytest.approx(lsat_fit.loglik, abs=1e-8)
    x = objective.from_params(lsat_fit.params)
    slopes = jax.grad(lambda x: objective.values(x)[lsat_fit.params.index[-1]])(x)
    variance = slopes @ np.linalg.solve(-jax.hessian(objective)(x), slopes)
    assert np.sqrt(float(variance)) == pytest.approx(lsat_fit.summary()["se"].iloc[-1], rel=1e-3)
    with pytest.raises(jirt.ModelError, match="fixed at 1"):
        objective.from_params({"baseline.sd": 2})


def test_the_head_gives_each_familys_closed_form_in_the_tables_order():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"y": rng.normal(5, 2, 50), "q": rng.integers(1, 4, 50), "n": rng.poisson(2, 50)})
    table = table.assign(r=rng.integers(0, 2, 50)).mask(rng.random((50, 4)) < 0.1)
    model, data = jirt.Model({"y": jirt.Continuous(), "n": jirt.Count(), "*": jirt.Graded()}), jirt.read(table)
    head, trait = jirt.ItemHead(model, data), rng.normal(size=50)
    p, answers = head.item_params, head.encode(data)
    above = np.stack([np.ones(50), *(expit(p["a[q]"] * (trait - p[f"b[q,{k}|{k + 1}]"])) for k in (1, 2)), 0 * trait])
    expected = [
        stats.norm.logpdf(table["y"], p["intercept[y]"] + p["a[y]"] * trait, p["sd[y]"]),
        np.log(-np.diff(above, axis=0))[table["q"].fillna(1).astype(int) - 1, np.arange(50)],
        stats.poisson.logpmf(table["n"], np.exp(p["intercept[n]"] + p["a[n]"] * trait)),
        stats.bernoulli.logpmf(table["r"], expit(p["a[r]"] * (trait - p["b[r]"]))),
    ]
    found = eqx.filter_jit(eqx.filter_vmap(head))(trait, answers)
    np.testing.assert_allclose(found, np.where(table.isna(), 0, np.transpose(expected)), rtol=1e-4, atol=1e-5)
    assert np.isfinite(eqx.filter_grad(lambda head: head(trait, answers).sum())(head).x).all()
    assert np.isnan(head(0.0, np.array([1.0, 3, 1, 1]))).tolist() == [False, True, False, False]


def test_training_the_head_at_known_traits_is_logistic_regression():
    rng = np.random.default_rng(0)
    trait = rng.normal(size=4000)
    data = jirt.read(pd.DataFrame({"q": 1 * (rng.random(4000) < expit(1.5 * (trait - 0.5)))}))
    head, optimiser = jirt.ItemHead(jirt.Model(), data), optax.adam(0.05)
    answers = head.encode(data)

    def step(state, _):
        updates, memory = optimiser.update(jax.grad(lambda head: -head(trait, answers).mean())(state[0]), state[1])
        return (eqx.apply_updates(state[0], updates), memory), None

    trained = jax.lax.scan(step, (head, optimiser.init(head)), length=400)[0][0].item_params
    errors = answers[:, 0] - expit(trained["a[q]"] * (trait - trained["b[q]"]))
    assert [errors.mean(), errors @ trait / 4000] == pytest.approx([0, 0], abs=1e-4)
    assert trained.tolist() == pytest.approx([1.5, 0.5], abs=0.15)


@pytest.mark.filterwarnings("ignore:No training row has 4")
def test_the_transformer_works_in_a_pipeline_with_gaps_and_a_rare_category():
    rng = np.random.default_rng(0)
    trait, (a, b) = rng.normal(size=300), workloads.item_bank(rng, 8, 3)
    table = pd.DataFrame({f"q{j}": workloads.graded(rng, trait, a[j], b[j]) for j in range(8)})
    table = table.mask(rng.random(table.shape) < 0.1)
    table.loc[trait.argmax(), "q0"] = 4
    pipeline = make_pipeline(TraitTransformer(jirt.Model(), se=True), LinearRegression())
    assert cross_val_score(clone(pipeline), table, trait, cv=2, error_score="raise").min() > 0.6
    fitted = TraitTransformer(se=True).set_output(transform="pandas").fit(table.drop(trait.argmax()))
    expected = jirt.fit(jirt.Model(), jirt.read(table.drop(trait.argmax()))).scores(table.clip(upper=3))
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fitted)).transform(table), expected)
    as_array = TraitTransformer().fit(table.drop(trait.argmax()).to_numpy()).transform(table.to_numpy())
    np.testing.assert_allclose(as_array[:, 0], expected["trait"])
    with pytest.raises(jirt.DataError, match="value 7"):
        fitted.transform(table.fillna(7))
