# SPDX-License-Identifier: MIT
"""Whether Flashlamp and Excimer, watching the same requests, see the same profile."""
import collections
import itertools

from report import main
from support import mediawiki as mediawiki_site
from support import wordpress as wordpress_site
from support.flashlamp import Record

CPU_SECONDS = 10
N_FUNCTIONS = 20

EXCIMER_PHP = """<?php
function cpu_us() {
    $u = getrusage();
    return ($u['ru_utime.tv_sec'] + $u['ru_stime.tv_sec']) * 1000000
        + $u['ru_utime.tv_usec'] + $u['ru_stime.tv_usec'];
}
function end_of_set_up() { $GLOBALS['set_up_us'] = cpu_us(); }
$excimer = new ExcimerProfiler;
$excimer->setPeriod(0.001);
$excimer->setEventType(EXCIMER_CPU);
$excimer->start();
$start_us = cpu_us();
register_shutdown_function(function () use ($excimer, $start_us) {
    $excimer->stop();
    $spent = [$GLOBALS['set_up_us'] - $start_us, cpu_us() - $start_us];
    file_put_contents(__DIR__ . '/referee', implode(' ', $spent) . "\\n", FILE_APPEND);
    file_put_contents(__DIR__ . '/excimer.folded', $excimer->getLog()->formatCollapsed(), FILE_APPEND);
});
"""


def read_folded(path):
    stacks = collections.Counter()
    for line in path.read_text().splitlines():
        stack, _, count = line.rpartition(" ")
        stacks[tuple(stack.lstrip(";").split(";"))] += int(count)  # Excimer 1.0.4 starts lines with one
    return stacks


def shares(stacks, root):
    """Inclusive percentages of the time under the site's scripts. Excimer sees nothing else."""
    stacks = {stack: weight for stack, weight in stacks.items() if stack[0].startswith(str(root))}
    total = sum(stacks.values())
    inclusive = collections.Counter()
    for stack, weight in stacks.items():
        for name in set(stack):
            inclusive[name] += 100 * weight / total
    return inclusive


def compare(lab, report, site, root, pages, set_up):
    """`set_up` is a file that runs first in each request, and calls end_of_set_up() as it ends."""
    folded, referee = lab.dir / "excimer.folded", lab.dir / "referee"
    for log in (folded, referee):
        log.touch()
        log.chmod(0o666)
    fpm, nginx = site.serve(workers=1, extensions=("excimer",),
                            ini={"auto_prepend_file": lab.write("excimer.php", EXCIMER_PHP)})

    def browse(cpu_seconds):
        for log in (folded, referee):
            log.write_text("")
        until = fpm.cpu_seconds() + cpu_seconds
        for page in itertools.takewhile(lambda _: fpm.cpu_seconds() < until, itertools.cycle(pages)):
            response = nginx.request(page)
            assert response.status == 200, response.text

    browse(2)
    record = Record(lab, "-r", 999, pid=fpm.pid)
    browse(CPU_SECONDS)
    ours, theirs = shares(record.profile().stacks(), root), shares(read_folded(folded), root)

    report.note(f"{'Excimer':>8}{'ours':>8}")
    gaps = {name: abs(ours[name] - theirs[name]) for name, _ in theirs.most_common()}
    top = list(gaps)[:N_FUNCTIONS]
    worst = sorted(set(gaps) - set(top), key=gaps.get)[-3:]
    for name in [*top, *worst]:
        report.note(f"{theirs[name]:8.1f}{ours[name]:8.1f}  {name.replace(str(root), '')}")

    # Where the two differ, the kernel's account of the process can tell which is right.
    part, whole = map(sum, zip(*(map(int, line.split()) for line in referee.read_text().splitlines())))
    truth = report.row(f"{set_up}, by getrusage()", [100 * part / whole], "%")
    report.row("    Flashlamp's error", [abs(ours[f"{root}/{set_up}"] - truth)], "pt", 1)
    their_error = report.row("    Excimer's error", [abs(theirs[f"{root}/{set_up}"] - truth)], "pt")
    if their_error > 1:
        report.note("Excimer is itself wrong in this run, so the gap has no target")
    report.row(f"Largest gap in Excimer's top {N_FUNCTIONS}", [max(map(gaps.get, top))], "pt",
               3 if their_error <= 1 else None)
    report.row(f"Largest gap in all its {len(gaps)} functions", [max(gaps.values())], "pt")


def mediawiki(lab, report):
    """Inclusive CPU shares on MediaWiki: the top functions, then the others that differ most"""
    site = mediawiki_site.MediaWiki(lab)
    site.settings.write_text(site.settings.read_text() + "$wgExtensionFunctions[] = 'end_of_set_up';")
    compare(lab, report, site, mediawiki_site.SOURCE, mediawiki_site.PAGES, "includes/Setup.php")


def wordpress(lab, report):
    """The same on WordPress"""
    site = wordpress_site.WordPress(lab)
    with (site.root / "wp-settings.php").open("a") as set_up:
        set_up.write("end_of_set_up();")
    compare(lab, report, site, site.root, wordpress_site.PAGES, "wp-settings.php")


if __name__ == "__main__":
    main(mediawiki, wordpress)
