# SPDX-License-Identifier: MIT
"""`flashlamp report` on saved files."""
import gzip
import json
import shutil

import pytest

from support.flashlamp import FLASHLAMP
from support.pprof import Profile, ProfileMessage

ARC_LAMP_LOG = (b"/srv/r1/index.php;Page::show;Database::query 1\n" * 3 + b"/srv/r1/index.php;Page::show 1\n"
                + b"/srv/r1/api.php;Api::run;Database::query 1\n" * 4)


def pprof(kind, *samples, comments=()):
    """Another tool's profile. A sample is a folded stack, microseconds and labels."""
    strings, ids, message = {"": 0}, {}, ProfileMessage()

    def string(text):
        return strings.setdefault(text, len(strings))

    message.sample_type.add(type=string(kind), unit=string("microseconds"))
    for stack, value, labels in samples:
        sample = message.sample.add(value=[value])
        for name in stack.split(";")[::-1]:
            if name not in ids:
                ids[name] = 10 * len(ids) + 7
                message.function.add(id=ids[name], name=string(name))
                message.location.add(id=ids[name]).line.add(function_id=ids[name])
            sample.location_id.append(ids[name])
        for key, text in labels.items():
            sample.label.add(key=string(key), str=string(text))
    message.comment.extend(map(string, comments))
    message.string_table.extend(text.encode() for text in strings)
    return message.SerializeToString()


@pytest.fixture
def report(lab):
    """Runs unprivileged, in a folder that has some profiles."""
    program = shutil.copy(FLASHLAMP, lab.dir)
    lab.dir.chmod(0o777)
    lab.write("day.log.gz", gzip.compress(ARC_LAMP_LOG[:70]) + gzip.compress(ARC_LAMP_LOG[70:]))
    lab.write("times.folded", "/srv/r2/index.php;Page::show 2000000\n")
    lab.write("wall.pprof", pprof("wall", ("main;sleep", 9, {})))
    lab.write("cpu.pb.gz", gzip.compress(pprof("cpu", ("main;a", 1, {"request_id": "1", "host": "x"}),
                                               ("main;b", 2, {"request_id": "2", "host": "x"}),
                                               ("main;a;c d", 4, {"request_id": "3", "host": "y"}))))

    def run(*arguments, **options):
        return lab.run([program, "report", *arguments], cwd=lab.dir, user="nobody", **options)

    def folded(*arguments):
        run("-o", "out.folded", *arguments)
        return (lab.dir / "out.folded").read_text().splitlines()

    run.folded = folded
    return run


def test_by_default_it_prints_a_summary_and_writes_a_page(report, lab):
    assert report("cpu.pb.gz").stdout.startswith("CPU time: 7.00 us, 3 requests\n")
    assert (lab.dir / "flashlamp-report.html").read_text().lower().startswith("<!doctype html>")


def test_merges_and_filters(report):
    assert report.folded("cpu.pb.gz", "cpu.pb.gz") == ["main;a 2", "main;a;c\ufffd20d 8", "main;b 4"]
    assert report.folded("--request-id", "1", "--request-id", "2", "cpu.pb.gz") == ["main;a 1", "main;b 2"]
    assert report.folded("--match", "host=x", "--function", "b", "cpu.pb.gz") == ["main;b 2"]
    assert report.folded("--reverse", "--hide", "c d", "cpu.pb.gz") == ["a;main 5", "b;main 2"]


def test_conversions_keep_the_time(report, lab):
    report("--drop-label", "request_id", "-o", "copy.pb.gz", "cpu.pb.gz")
    copy = Profile(lab.dir / "copy.pb.gz")
    assert copy.total(host="x") == 3000 and copy.label_values("request_id") == set()

    expected = report.folded("copy.pb.gz")
    assert report.folded(shutil.copy(lab.dir / "out.folded", lab.dir / "copy.folded")) == expected
    document = json.loads(report("--format", "speedscope", "out.folded").stdout)
    assert sum(document["profiles"][0]["weights"]) == 7000
    assert {frame["name"] for frame in document["shared"]["frames"]} == {"main", "a", "b", "c d"}


def test_the_leaderboard_ranks_leaves(report, lab):
    def ranking(*arguments, **options):
        rows = report("--leaderboard", *arguments, **options).stdout.splitlines()[3:]
        return [(row.split()[-1], row.split()[0]) for row in rows]

    assert ranking("day.log.gz") == [("Database::query", "87.5%"), ("Page::show", "12.5%")]
    assert ranking("--hide", "Database", "--match", "entry=api.php", "day.log.gz") == [("Api::run", "100.0%")]
    with (lab.dir / "day.log.gz").open() as log:
        assert ranking("--rows", "1", "-", stdin=log) == [("Database::query", "87.5%")]
    assert not (lab.dir / "flashlamp-report.html").exists()


def test_counts_become_time_only_with_a_period(report, lab):
    report("-o", "counts.pb.gz", "day.log.gz")
    counts = Profile(lab.dir / "counts.pb.gz")
    assert counts.sample_types == {"samples": "count"} and counts.total() == 8

    for name in "day.log.gz", "counts.pb.gz":
        refused = report(name, "times.folded", check=False)
        assert refused.returncode == 1 and "--period SECONDS" in refused.stderr
        merged = report.folded("--period", "60", "--strip-prefix", "/srv/*", name, "times.folded")
        assert "index.php;Page::show 62000000" in merged
    assert "--period changed nothing" in report("--period", "60", "-o", "-", "times.folded").stderr


def test_excimers_counts_in_a_folded_file_are_not_passed_off_as_time(report, lab):
    lab.write("excimer.folded", "/srv/index.php;main;work 110\n")
    result = report("excimer.folded")
    assert "excimer.folded was read as microseconds" in result.stderr and "--period" in result.stderr
    assert "give --period" in (lab.dir / "flashlamp-report.html").read_text()

    result = report("--period", "0.001", "-o", "-", "excimer.folded")
    assert result.stdout.startswith("CPU time: 110 ms") and "warning" not in result.stderr

    lab.write("waits.folded", "main;work 10101\nmain;query;[blocked] 12\n")
    for name in "times.folded", "waits.folded":
        assert report("-o", "-", name).stderr == ""


@pytest.mark.parametrize("rate_hz", [1001, 2999, 4999, 10000])
@pytest.mark.parametrize("counts", [(1, 2, 7, 4321), (2, 3, 41)], ids=["least_1", "least_2"])
def test_our_own_folded_file_stays_time_at_any_rate(report, lab, rate_hz, counts):
    lines = [f"main;f{count} {round(count * 1e6 / rate_hz)}" for count in counts]
    lab.write("fast.folded", "\n".join(lines))
    assert report("-o", "-", "fast.folded").stderr == ""
    assert set(lines) < set(report.folded("--period", "60", "day.log.gz", "fast.folded"))


@pytest.mark.parametrize("counts", [(1, 2, 5000), (99, 198), (110, 173, 260)], ids=str)
def test_counts_are_told_from_ticks(report, lab, counts):
    lab.write("excimer.folded", "".join(f"main;f{count} {count}\n" for count in counts))
    assert "give --period" in report("-o", "-", "excimer.folded").stderr


def test_a_page_says_how_it_was_filtered(report, lab):
    report("--match", "host=x", "--function", "main", "--function", "b", "cpu.pb.gz")
    assert "--match host=x --function main --function b" in (lab.dir / "flashlamp-report.html").read_text()


@pytest.mark.parametrize("arguments", [["times.folded"], ["link.folded"], ["-"],
                                       ["--base", "./times.folded", "cpu.pb.gz"]], ids=" ".join)
def test_an_input_is_never_the_output(report, lab, arguments):
    path = lab.dir / "times.folded"
    path.chmod(0o666)
    before = path.read_text()
    (lab.dir / "link.folded").hardlink_to(path)
    with path.open() as stdin:
        result = report("-o", path.name, "--hide", "Page", *arguments, stdin=stdin, check=False)
    assert result.returncode == 1 and "both an input and the output" in result.stderr
    assert path.read_text() == before


def test_a_repeated_flag_is_never_dropped_in_silence(report, lab):
    assert "'b.txt' replaces 'a.txt'" in report("-o", "a.txt", "-o", "b.txt", "cpu.pb.gz").stderr
    assert [path.name for path in lab.dir.glob("?.txt")] == ["b.txt"]
    assert "'2' replaces '1'" in report("-o", "-", "--rows", 1, "--rows", 2, "cpu.pb.gz").stderr
    assert report("-o", "-", "-o", "-", "--hide", "a", "--hide", "b", "cpu.pb.gz").stderr == ""


@pytest.mark.parametrize("text, name", [
    ("version: 1\ncreator: xdebug 3.2.0 (PHP 8.2.7)\ncmd: /srv/index.php\npart: 1\n", "Cachegrind"),
    ("\ufeffversion: 1\r\ncreator: xdebug 2.9.8\r\n", "Cachegrind"),
    ("# callgrind format\nversion: 1\n", "Cachegrind"),
    ("Version: 3.2.0\nFile format: 4\nTRACE START [2026-01-31 12:00:00]\n", "Xdebug trace"),
    ("0 usleep <internal>:-1\n1 <main> /srv/index.php:3\n\n", "phpspy"),
    ("0 Page::show /srv/my site/Page.php:12\t1 <main> /srv/index.php:3\t\n", "phpspy"),
    ('{"profile":{"main()==>work":{"ct":1,"wt":9},"main()":{"ct":1,"wt":10}},"meta":{}}', "XHGui"),
    ('[\n  {\n    "_id": "1", "meta": {"url": "/", "simple_url": "/"}}]', "XHGui"),
    ('a:2:{s:13:"main()==>work";a:1:{s:2:"wt";i:9;}}', "XHProf"),
    ('<?xml version="1.0"?>\n<svg></svg>', "only for viewing"),
], ids=lambda value: value[:12])
def test_other_profilers_files_are_refused_by_name(report, lab, text, name):
    lab.write("other.folded", text)
    lab.write("other.gz", gzip.compress(text.encode()))
    for path in "other.folded", "other.gz":
        result = report("-o", "-", path, check=False)
        assert result.returncode == 1 and name in result.stderr and "line " not in result.stderr


@pytest.mark.parametrize("root", ["{closure:/a.php(1)}", "{main}", "<main>", "[truncated]", "version:", "0"])
def test_odd_roots_are_not_taken_for_other_formats(report, lab, root):
    lab.write("odd.folded", f"{root};work 5000\n")
    assert report.folded("odd.folded") == [f"{root};work 5000"]


def test_differences(report, lab):
    flags = ["--period", "1", "--strip-prefix", "/srv/r*", "--function", "Page", "--base", "day.log.gz"]
    assert report.folded(*flags, "times.folded") == ["index.php;Page::show 1000000 2000000",
                                                     "index.php;Page::show;Database::query 3000000 0"]
    assert report.folded(*flags, "--normalize", "times.folded")[0] == "index.php;Page::show 500000 2000000"

    text = report(*flags, "times.folded").stdout
    assert text.splitlines()[4].split() == ["3.00", "s", "0", "-3.00", "s", "-100%", "Database::query"]
    assert (lab.dir / "flashlamp-report.html").stat().st_size > 0


@pytest.mark.parametrize("base, empty, heading, row", [
    ("day.log.gz", "empty.folded", "SAMPLES", "8 0 -8 -100% (all)"),
    ("times.folded", "empty.log", "CPU TIME", "2.00 s 0 -2.00 s -100% (all)"),
])
def test_an_empty_file_does_not_change_the_unit_of_a_difference(report, lab, base, empty, heading, row):
    lab.write(empty, "")
    lines = report("--base", base, empty).stdout.splitlines()
    assert lines[0].endswith(heading) and lines[1].split() == row.split()

    page = (lab.dir / "flashlamp-report.html").read_text()
    assert page.count(f'"counts_only":{json.dumps(heading == "SAMPLES")},"start') == 2


@pytest.mark.parametrize("arguments, cause", [
    (["missing.folded"], "missing.folded: No such file"),
    (["."], "Is a directory"),
    (["bad.folded"], "bad.folded: line 2:"),
    (["cut.log.gz"], "cut short"),
    (["cut.pprof"], "not a valid pprof"),
    (["wide.folded"], "UTF-16"),
    (["view.speedscope.json"], "only for viewing"),
    (["cpu.pb.gz", "wall.pprof"], "only wall time"),
    (["--clock", "wall", "cpu.pb.gz"], "only CPU time"),
    (["--request-id", "9", "cpu.pb.gz"], "no sample matches"),
    (["--match", "host", "cpu.pb.gz"], "KEY=VALUE"),
    (["-o", "out.svg", "cpu.pb.gz"], ".speedscope.json"),
    (["-o", "out.pprof", "--base", "cpu.pb.gz", "cpu.pb.gz"], "not as pprof"),
    ([], "at least one file"),
])
def test_a_refusal_names_its_cause_and_spares_the_output(report, lab, arguments, cause):
    lab.write("bad.folded", "a 1\nb\n")
    lab.write("cut.log.gz", gzip.compress(ARC_LAMP_LOG)[:-9])
    lab.write("cut.pprof", (lab.dir / "wall.pprof").read_bytes()[:-3])
    lab.write("wide.folded", "a 1\n".encode("utf-16"))
    lab.write("view.speedscope.json", '{"shared": {}}')
    lab.write("old.txt", "precious").chmod(0o666)

    result = report(*([] if "-o" in arguments else ["-o", "old.txt"]), *arguments, check=False)
    assert result.returncode != 0 and cause in result.stderr
    assert (lab.dir / "old.txt").read_text() == "precious" and not (lab.dir / "out.pprof").exists()


def test_a_file_that_lacks_data_says_so_in_whatever_is_made_of_it(report, lab):
    lost = "Incomplete: an agent lost data at this time; samples: 7."
    lab.write("holed.pprof", pprof("cpu", ("main", 9, {}), comments=["Made by hand", lost]))
    lab.write("early.pprof", pprof("cpu", ("main", 9, {}), comments=["Partial: not all of it has arrived."]))
    lab.write("whole.pprof", pprof("cpu", ("main", 9, {}), comments=["Made by hand"]))

    assert f"holed.pprof: {lost}" in report("-o", "out.folded", "holed.pprof").stderr
    report("-o", "again.pb.gz", "--reverse", "holed.pprof", "whole.pprof")
    assert report("-o", "-", "again.pb.gz").stdout.startswith(f"{lost}\nCPU time")
    assert report("-o", "-", "whole.pprof").stdout.startswith("CPU time")
    assert report("-o", "-", "holed.pprof", "early.pprof").stdout.startswith("Incomplete: more than one")

    comparison = "--base", "holed.pprof", "--normalize", "early.pprof"
    assert report("-o", "-", *comparison).stdout.startswith(f"Before: {lost}\nAfter: Partial: not all")
    report("-o", "out.html", *comparison)
    assert (lab.dir / "out.html").read_text().count(lost) == 1
