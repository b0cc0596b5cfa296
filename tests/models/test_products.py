"""Matrix products in bfloat16."""

import chex
import jax
import jax.numpy as jnp
import numpy as np

from ifnoise_jax.models.products import _rounded, dense_layer


def test_bfloat16_products_have_float32s_gradients_to_rounding():
    rows = np.random.default_rng(0).normal(size=(9, 32)).astype(np.float32)
    variables = dense_layer(jnp.float32)(4).init(jax.random.key(0), rows)

    def gradients(products):
        return jax.grad(lambda *given: jnp.sin(dense_layer(products)(4).apply(*given)).sum(), (0, 1))(
            variables, rows
        )

    chex.assert_trees_all_close(gradients(jnp.bfloat16), gradients(jnp.float32), atol=0.05)
    assert not np.array_equal(gradients(jnp.bfloat16)[1], gradients(jnp.float32)[1])


def test_rounding_by_integer_steps_is_the_cast_to_bfloat16():
    any_bits = np.random.default_rng(0).integers(0, 2**32, 10_000, np.uint32).view(np.float32)
    ties = [1 + 2**-8, 1 + 3 * 2**-8]
    values = np.float32([*ties, 0, -0.0, np.inf, -np.inf, np.nan, 3.4e38, *any_bits[np.isfinite(any_bits)]])
    rounded = np.float32(_rounded(jnp.asarray(values)))
    assert rounded[:2].tolist() == [1, 1 + 2**-6]
    np.testing.assert_array_equal(rounded, np.float32(values.astype(jnp.bfloat16)))
