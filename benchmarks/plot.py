"""Recall against time, as an SVG."""

import matplotlib.pyplot as plt


def write_plot(path, curves):
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "skyseek", "font.size": 10})
    figure, axes = plt.subplots(figsize=(7, 3.8), layout="constrained")
    for name, points in curves.items():
        axes.plot(*zip(*points, strict=True), marker="o", markersize=4, label=name)
    axes.axhline(0.95, color="grey", linewidth=0.8, linestyle=":")
    axes.set(xscale="log", xlabel="milliseconds a query (median)", ylabel="recall@10", ylim=(0.6, 1.01))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(path, metadata={"Date": None})
