"""Moves filters into the transformed domain, and their gradients out of it."""

from ppseg_repro.backend.cpu.simd import (
    LANES,
    Address,
    gather,
    inline,
    prefetch,
    routine,
    scatter,
    splat,
)
from ppseg_repro.backend.cpu.winograd.layout import Job
from ppseg_repro.backend.cpu.winograd.lines import (
    filter_line,
    gradient_line,
    load_line,
    store_line,
    work_column,
)


@inline
def _filter_row(
    job: Job, filters: Address, channel: int, output: int, row: int
) -> tuple[Address, int, int]:
    """Where a filter's row starts, the step to its next tap, and that to the next output's."""
    if job.backward:
        return filters + (channel * job.outputs + output) * 9 + (8 - 3 * row), -1, 9
    return filters + (output * job.inputs + channel) * 9 + 3 * row, 1, 9 * job.inputs


@inline
def _fetch_filters(job: Job, filters: Address, channel: int, output: int) -> None:
    """Requests LANES consecutive filters that the loop over channels will soon reach."""
    if job.backward:
        first = (channel + 4) * job.outputs + output
    else:
        first = (output + channel % LANES) * job.inputs + (channel // LANES + 1) * LANES
    for line in range(9):
        prefetch(filters + (first * 9 + line * LANES))


@routine
def transform_filters(
    job: Job, filters: Address, first_output: int, target: Address, point: int, work: Address
) -> None:
    """G w G' of one panel's filters, as [point][input channel][channel of the panel]."""
    for channel in range(job.inputs):
        for lane in range(0, job.panel, LANES):
            _fetch_filters(job, filters, channel, first_output + lane)
            for i in range(3):
                tap, step, stride = _filter_row(job, filters, channel, first_output + lane, i)
                row = (
                    gather(tap, stride),
                    gather(tap + step, stride),
                    gather(tap + 2 * step, stride),
                )
                store_line(work + i * 6 * LANES, LANES, filter_line(row))
            out = target + channel * job.panel + lane
            for j in range(6):
                store_line(out + j * point, 6 * point, filter_line(work_column(work, j)))


@routine
def write_filter_gradients(
    job: Job,
    filters: Address,
    first_output: int,
    source: Address,
    point: int,
    work: Address,
    add: bool,
) -> None:
    """G' u G of one panel's transformed gradients, into or onto `filters`."""
    for channel in range(job.inputs):
        for lane in range(0, job.panel, LANES):
            _fetch_filters(job, filters, channel, first_output + lane)
            sums = source + channel * job.panel + lane
            for j in range(6):
                store_line(
                    work + j * LANES,
                    6 * LANES,
                    gradient_line(load_line(sums + j * point, 6 * point)),
                )
            for i in range(3):
                tap, step, stride = _filter_row(job, filters, channel, first_output + lane, i)
                row = gradient_line(load_line(work + i * 6 * LANES, LANES))
                for j in range(3):
                    earlier = gather(tap + j * step, stride) if add else splat(0)
                    scatter(tap + j * step, stride, earlier + row[j])
