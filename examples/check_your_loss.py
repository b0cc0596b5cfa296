"""Property tests of a loss of your own: pytest examples/check_your_loss.py"""

import chex
import jax
import jax.numpy as jnp
import optax

from ifnoise_jax import core

CLASSES = 5
LOGITS = 2 * jax.random.normal(jax.random.key(0), (64, CLASSES))
LABELS = jnp.arange(64) % CLASSES


def my_loss(logits, label, transition):
    """The backward correction: on average over the noise, it is the clean label's cross-entropy."""
    return -jnp.linalg.solve(transition, jax.nn.log_softmax(logits))[label]


class TestMyLoss(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_without_noise_it_is_cross_entropy(self):
        losses = self.variant(jax.vmap(my_loss, (0, 0, None)))(LOGITS, LABELS, jnp.eye(CLASSES))
        expected = optax.softmax_cross_entropy_with_integer_labels(LOGITS, LABELS)
        chex.assert_trees_all_close(losses, expected, atol=1e-5)

    def test_it_is_unbiased(self):
        transition = core.pair_matrix(CLASSES, 0.3)

        def mean_over_noise(logits, true):
            return transition[true] @ jax.vmap(my_loss, (None, 0, None))(
                logits, jnp.arange(CLASSES), transition
            )

        expected = optax.softmax_cross_entropy_with_integer_labels(LOGITS, LABELS)
        chex.assert_trees_all_close(jax.vmap(mean_over_noise)(LOGITS, LABELS), expected, atol=1e-4)

    def test_its_gradient_is_finite_at_huge_logits(self):
        chex.assert_tree_all_finite(jax.grad(my_loss)(1e4 * LOGITS[0], 1, core.pair_matrix(CLASSES, 0.3)))
