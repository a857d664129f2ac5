import argparse
import logging
import os
import sys
import tempfile
import warnings
from pathlib import Path

import django

from benchmarks import fuzz
from benchmarks.fuzz.engine import Campaign, cpu_time


def main(options: argparse.Namespace, scratch: Path) -> int:
    from benchmarks.fuzz.parsers import parsers

    chosen = [one for one in parsers(scratch) if one.name in (options.only or [one.name])]
    executions = findings = 0
    print(f"{'Parser':<24}{'Inputs':>9}{'Accepted':>10}{'Findings':>10}")
    for parser in chosen:
        campaign = Campaign(parser, options.seed, timed=True)
        deadline = cpu_time() + options.seconds / len(chosen)
        while cpu_time() < deadline:
            campaign.step()
        found = campaign.findings
        print(f"{parser.name:<24}{campaign.executions:>9,}{campaign.accepted:>10,}{len(found):>10}")
        for number, (fault, content) in enumerate(found.items(), 1):
            print(f"    {fault}, on {len(content):,} bytes")
            if options.keep:
                options.keep.mkdir(parents=True, exist_ok=True)
                (options.keep / f"{parser.name}-{number}").write_bytes(content)
        executions, findings = executions + campaign.executions, findings + len(found)
    print(f"{len(chosen)} parsers, {executions:,} inputs, {findings} findings")
    return 1 if findings or not chosen else 0


if __name__ == "__main__":
    flags = argparse.ArgumentParser(
        description=fuzz.__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    flags.add_argument("--seconds", type=float, default=300, help="of CPU time, for all together")
    flags.add_argument("--seed", type=int, default=1)
    flags.add_argument("--only", nargs="+", metavar="NAME")
    flags.add_argument("--keep", type=Path, metavar="FOLDER", help="save each finding's input")
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as home, warnings.catch_warnings(action="ignore"):
        os.environ.update(DARWIN_HOME=home, DJANGO_SETTINGS_MODULE="darwin_site.settings")
        django.setup()
        logging.disable()  # pdfminer describes each damage
        sys.exit(main(flags.parse_args(), Path(home)))
