"""`make demo`: four methods on digits with 40% of the labels wrong."""

from ifnoise_jax.audit.commands.named_data import load_requested, prepare_trial, train_trial
from ifnoise_jax.audit.commands.request import Request


def main() -> None:
    print("digits, 40% instance-dependent label noise\n")
    print(f"{'method':<8}{'test accuracy':>15}{'at last epoch':>15}{'matrix error':>14}{'seconds':>9}")
    for method in ("ce", "if-f", "tvd", "tv-if"):
        request = Request("digits", "idn:0.4", method)
        _, metrics = train_trial(prepare_trial(request, load_requested(request)), progress=True)
        line = "{test_accuracy:>15.1%}{test_accuracy_last:>15.1%}{transition_error:>14.3f}{seconds:>9.0f}"
        print(f"{method:<8}{line.format(**metrics)}", flush=True)


if __name__ == "__main__":
    main()
