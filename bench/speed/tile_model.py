"""Models the inner loop of each table's largest patch with llvm-mca. Nothing is timed.

A share is the cycles that the loop's multiplications would take alone, over those of the whole
loop. It needs GCC for x86-64 and AArch64, and llvm-mca 19 or later.
"""

import argparse
import re
import subprocess

AVX2 = "x86_64-linux-gnu-gcc -mavx2 -mfma -mf16c"
AVX512 = f"{AVX2} -mavx512f -mavx512bw -mavx512dq -mavx512vl"
NEON = "aarch64-linux-gnu-gcc -fno-schedule-insns"
TABLES = {  # the compiler, as in cmake/kernels.cmake, and the CPUs
    "x86/avx_vnni": (f"{AVX2} -mavxvnni", ["alderlake"]),
    "x86/avx512": (AVX512, ["skylake-avx512", "znver4"]),
    "x86/avx512_vnni": (f"{AVX512} -mavx512vnni", ["icelake-server", "znver4"]),
    "arm/neon": (NEON, ["neoverse-n1", "neoverse-v2"]),
    "arm/neon_dotprod": (f"{NEON} -march=armv8.2-a+dotprod", ["neoverse-n1", "neoverse-v2"]),
    "arm/neon_i8mm": (
        "aarch64-linux-gnu-gcc -march=armv8.2-a+dotprod+i8mm",
        ["neoverse-n2", "neoverse-v2"],
    ),
}
INTEGER_PRODUCT = re.compile(r"vpdpbusd|vpmaddubsw|vpmaddwd|sdot|smmla|smull2?\sv|smlal")
FLOAT_PRODUCT = re.compile(r"vfmadd|fmla")
JUMP = re.compile(r"\t(?:j\w+|b\.?\w\w|b|[ct]bn?z)\t.*?(\.L\d+)$")
STACK = re.compile(r"[xyz]mm.*\(%r[sb]p\)|\(%r[sb]p\).*[xyz]mm|\tq\d+, .*\[sp")
ITERATIONS = 50


def output_of(command: list[str], text: str = "") -> str:
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def hottest_loop(lines: list[str], product: re.Pattern[str]) -> list[str]:
    """The stretch between labels and jumps that has the most products."""
    blocks: list[list[str]] = [[]]
    for line in lines:
        if line.endswith(":") or JUMP.match(line):
            blocks.append([])
        elif not line.startswith("\t."):
            blocks[-1].append(line)
    return max(blocks, key=lambda block: sum(bool(product.search(line)) for line in block))


def model(mca: str, triple: str, cpu: str, loop: list[str], product: re.Pattern[str]) -> float:
    def report(lines: list[str], label: str) -> float:
        options = [f"-mtriple={triple}", f"-mcpu={cpu}", f"-iterations={ITERATIONS}"]
        return float(output_of([mca, *options], "\n".join(lines)).split(label)[1].split()[0])

    products = [line for line in loop if product.search(line)]
    if any("vpmaddubsw" in line for line in products):  # VPMADDWD then only ends a run
        products = [line for line in products if "vpmaddubsw" in line]
    in_registers = [re.sub(r"\t\S*\(.*\)\S*, (%\w+)", r"\t\1, \1", line) for line in products]
    return report(in_registers, "Block RThroughput:") * ITERATIONS / report(loop, "Total Cycles:")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(TABLES), help=", ".join(TABLES))
    parser.add_argument("--mca", default="llvm-mca")
    arguments = parser.parse_args()
    for table in arguments.tables:
        compiler, cpus = TABLES[table]
        command = (
            f"{compiler} -std=c11 -O3 -ffp-contract=off -fno-math-errno -fwhole-program -Iinclude "
            f"-Isrc -include src/kernels/{table}.c -S bench/speed/tile_model.c -o -"
        )
        assembly = output_of(command.split())
        for name, body in re.findall(r"^probe_(\w+):$(.*?)\.cfi_endproc", assembly, re.M | re.S):
            product = INTEGER_PRODUCT if name.startswith("Q") else FLOAT_PRODUCT
            loop = hottest_loop(body.splitlines(), product)
            triple = compiler.split("-")[0]
            shares = [f"{c} {model(arguments.mca, triple, c, loop, product):.0%}" for c in cpus]
            on_stack = sum(bool(STACK.search(line)) for line in loop)
            print(f"{table} {name}: {', '.join(shares)}; {on_stack} of {len(loop)} use the stack")


if __name__ == "__main__":
    main()
