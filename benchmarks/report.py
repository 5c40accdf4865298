"""The comparison as text."""

import statistics

from sides import Json


def describe_machine(machine: Json) -> str:
    settings = [f"{machine['threads']} threads"]
    settings += ["held to AVX2"] if machine["avx2"] else []
    settings += ["exact algorithms only"] if machine["exact"] else []
    return ", ".join([machine["cpu"], *settings])


def describe_versions(machine: Json) -> str:
    return ", ".join(f"{name} {version}" for name, version in machine["versions"].items())


def print_heading(machine: Json, width: int) -> None:
    copy = machine["copy_gb_per_s"]
    print(describe_machine(machine))
    print(describe_versions(machine))
    print(
        f"multiply-add peak {machine['peak_gflops']:.0f} GFLOP/s; "
        f"copy {copy['in_cache']:.0f} GB/s in cache, {copy['in_memory']:.0f} GB/s in memory (read + written)"
    )
    print("Median microseconds; ratio is the fastest peer's time over weft's; scratch is over the operands' size.\n")
    sides = "".join(f"{name:>12}" for name in machine["versions"])
    print(f"{'case':<{width}}{sides}   ratio  share of limit  compile ms  scratch", flush=True)


def print_row(result: Json, machine: Json, width: int) -> None:
    times = [
        f"{result['sides'][name]['median_us']:.1f}" if name in result["sides"] else "-" for name in machine["versions"]
    ]
    ratio = f"{result['ratio']:.2f}x" if result["ratio"] else "-"
    print(
        f"{result['name']:<{width}}{''.join(f'{time:>12}' for time in times)}{ratio:>8}"
        f"{result['share_of_limit']:8.0%} {result['bound']:<7}{result['compile_ms']:12.0f}"
        f"{result['scratch_bytes'] / max(result['operand_bytes'], 1):9.2f}",
        flush=True,
    )


def summarize(results: list[Json]) -> Json:
    compared = [result for result in results if result["ratio"]]
    if not compared:
        return {}
    ratios: dict[str, list[float]] = {}
    for result in compared:
        ratios.setdefault(result["op"], []).append(result["ratio"])
    worst = min(compared, key=lambda result: result["ratio"])
    compile_ms = [result["compile_ms"] for result in results]
    return {
        "operators": {op: statistics.geometric_mean(values) for op, values in ratios.items()},
        "all": statistics.geometric_mean(result["ratio"] for result in compared),
        "worst": {"name": worst["name"], "ratio": worst["ratio"]},
        "compile_ms": {"median": statistics.median(compile_ms), "max": max(compile_ms)},
    }


def print_summary(summary: Json, failures: list[str]) -> None:
    if summary:
        print("\nGeometric mean of the ratios")
        for name, ratio in [*summary["operators"].items(), ("all", summary["all"])]:
            print(f"  {name:<24}{ratio:6.2f}x")
        print(f"Worst case: {summary['worst']['name']}, {summary['worst']['ratio']:.2f}x")
        print(
            f"Compile time: median {summary['compile_ms']['median']:.0f} ms, most {summary['compile_ms']['max']:.0f} ms"
        )
    if failures:
        print(f"FAILED, and left out of these figures: {', '.join(failures)}")
