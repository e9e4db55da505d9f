"""Times are read as real systems write them, and a number is never taken for the wrong kind."""

import random
from datetime import UTC, datetime, timedelta

import pytest
from test_reading import saved

from seqtab.data import sql
from seqtab.data.read.reader import load
from seqtab.errors import InputError
from seqtab.schemas.project.ads import AdsProject
from seqtab.schemas.project.reading import Reading, Spelling
from seqtab.schemas.tables import Column, Source

COLUMNS = [Column("who", "id", "id", "events.user"), Column("at", "time", "time", "events.time")]
rng = random.Random(0)
TIMES = sorted(
    datetime(2019, 1, 1) + timedelta(seconds=rng.randrange(700 * 86400)) for _ in range(30)
)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """A function from cells to their times in UTC, and the warnings."""
    folder = tmp_path_factory.mktemp("times")

    def read(cells, clocks=None, zone="UTC", usual=None, **keys):
        rows = zip(cells, clocks or cells, strict=True)
        file = saved(folder, "who,at,clock\n" + "".join(f'u,"{a}","{b}"\n' for a, b in rows))
        source = Source(
            location=file,
            section="events",
            columns=COLUMNS,
            reading=Reading(**keys),
            usual=usual or Spelling(),
            clock=clocks and "clock",
        )
        with sql.database(timezone=zone) as db:
            notes = load(db, [file], source).notes
            times = db.execute("SELECT make_timestamp(time) FROM source").fetchall()
        return [time for (time,) in times], notes

    return read


def written(pattern):
    return [time.strftime(pattern) for time in TIMES]


def parsed(pattern):
    return [datetime.strptime(text, pattern) for text in written(pattern)]


def counted(time, factor=1):
    return int(time.replace(tzinfo=UTC).timestamp()) * factor


def test_zones_and_clocks_as_shops_warehouses_and_languages_write_them(read):
    cells = [
        "2023-07-09 10:30:00 -0400",
        "2023-07-09 10:30:00.000 -04:00",
        "2023-07-09 14:30:00 +0000",
        "2023-07-09 14:30:00.000 Z",
        "2023-07-09 16:30:00 +02",
        "2023-07-09 16:30:00 Europe/Paris",
        "2023-07-09 23:30:00",
    ]
    others = [
        "2023-07-09 16:30 +0200",
        "2023-07-09 20:00:00 +0530 IST",
        "2023-07-09T16:30+02:00[Europe/Paris]",
        "Sun Jul 09 2023 16:30:00 GMT+0200 (Central European Summer Time)",
        "09-JUL-23 04.30.00.000000 PM +02:00",
        "2023-07-09-23.30.00.000000",
        "Jul  9 2023 11:30:00:000PM",
        "20230709_233000",
        "20230709T1430Z",
    ]
    for column in (cells, cells + others):
        assert read(column, zone="Asia/Tokyo") == ([datetime(2023, 7, 9, 14, 30)] * len(column), [])


def test_a_skipped_hour_moves_forward_and_a_repeated_one_is_the_second(read):
    for cells in (["2024-03-31 02:30", "2024-10-27 02:30"], ["31.3.2024 2:30", "27.10.2024 2:30"]):
        times, _ = read(cells, zone="Europe/Berlin")
        assert times == [datetime(2024, 3, 31, 1, 30), datetime(2024, 10, 27, 1, 30)]
    keys = {"flow": "ads", "events": {"path": "e.csv"}, "timezone": "Europe/Berlin"}
    as_of = AdsProject.model_validate(keys | {"as_of": "2024-10-27 02:30"}).as_of
    assert as_of == datetime(2024, 10, 27, 0, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    "pattern",
    ["%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M.0", "%Y%m%d%H%M%S000", "%d%m%Y", "%Y-%m-%d %H"],
)
def test_packed_times_are_no_counts(read, pattern):
    assert read(written(pattern)) == (parsed(pattern), [])


def test_packed_times_with_short_years(read):
    assert read(["930101", "981231"])[0] == [datetime(1993, 1, 1), datetime(1998, 12, 31)]
    assert read(["1032024", "25032024"])[0] == [datetime(2024, 3, 1), datetime(2024, 3, 25)]
    assert read(written("%y%m%d%H"), dates="ymd")[0] == parsed("%y%m%d%H")
    cells, times = written("%y%m%d%H%M"), parsed("%y%m%d%H%M")
    with pytest.raises(InputError, match=r"may be seconds.*`events.epoch` to packed or s"):
        read(cells)
    assert read(cells, epoch="packed", dates="ymd")[0] == times
    assert read(cells[:1], usual=Spelling(epoch="packed", dates="ymd"))[0] == times[:1]


def test_counts_that_look_packed_by_chance_stay_counts(read):
    for counts in ([1709201912], [1801011512], range(1709251200, 1709251230)):
        for factor in (1, 1000):
            times, _ = read([count * factor for count in counts])
            assert list(map(counted, times)) == list(counts)


def test_an_exponent_is_read_unless_it_has_lost_digits(read):
    assert read(["2.02403010315E+11"])[0] == [datetime(2024, 3, 1, 3, 15)]
    with pytest.raises(InputError, match=r"has rounded the times.*2\.02403E\+11"):
        read(["2.02403E+11"])


def test_a_bad_packed_time_is_quoted(read):
    for pattern, bad in (("%Y%m%d%H%M", "201902301200"), ("%Y%m%d", "20191301")):
        for good in (written(pattern), written(pattern)[:2]):
            with pytest.raises(InputError, match=f"row 1 .*expected a time, found '{bad}'"):
                read([bad, *good])


def test_each_count_is_read_in_its_own_unit_with_a_warning(read):
    factors = [1] * 15 + [1000] * 14 + [10**6]
    cells = list(map(counted, TIMES, factors))
    times, (note,) = read(cells)
    assert times == TIMES and "14 as milliseconds and 1 as microseconds" in note
    with pytest.raises(InputError, match=r"row 16 .*as seconds.*only in milliseconds"):
        read(cells, epoch="s")
    with pytest.raises(InputError, match="'123456789' is a time only in seconds"):
        read([*cells[15:], 123456789])


@pytest.mark.parametrize("pattern", ["{} {}", "{} days {}", "{} days, {}", "{}.{}"])
def test_a_days_number_with_a_clock(read, pattern):
    cells = [pattern.format(0, "01:00:01"), pattern.format(365, "23:59:00")]
    with pytest.raises(InputError, match=r"row 1 .*a day's number.*`events.epoch` to days"):
        read(cells)
    times = [datetime(1970, 1, 1, 1, 0, 1), datetime(1971, 1, 1, 23, 59)]
    assert read(cells, epoch="days") == (times, [])


def test_a_clock_alone_is_a_time_only_among_durations(read):
    assert read(["10:23:00", "2 days"], epoch="days")[0][0] == datetime(1970, 1, 1, 10, 23)
    with pytest.raises(InputError, match="expected a time, found '10:23:45'"):
        read(["10:23:45"], epoch="days")


@pytest.mark.parametrize("pattern", ["%H:%M:%S", "%H%M%S", "%H%M", "%H"])
def test_a_clock_in_a_column_of_its_own_may_be_an_integer(read, pattern):
    days = [(time - datetime(1899, 12, 30)).days for time in TIMES]
    clocks = [clock.removeprefix("0") for clock in written(pattern)]
    assert read(days, clocks, epoch="excel")[0] == parsed(f"%Y-%m-%d {pattern}")


def test_a_few_short_clocks_are_not_guessed(read):
    with pytest.raises(InputError, match="such as 15, whose digits may be hours or not"):
        read(["2024-03-01"], ["15"])
