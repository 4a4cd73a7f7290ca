"""The rules of ``tidegate_hdl.timing``, checked element by element over a few steps."""

from tidegate_hdl import timing
from tidegate_hdl.isa import Source


def broken_rules(program, cycles, config, streams, steps=3):
    """The names of the rules that these instructions, each given its ``cycles``, break."""
    broken, vectors, states, parks, now, cell_free = set(), {}, {}, {}, 0, 0
    for frame in range(steps * streams):
        step, stream = divmod(frame, streams)
        for instruction, duration in zip(program, cycles, strict=True):
            source, length, drain = (instruction[key] for key in ("source", "length", "drain"))
            beats = config.beats(length)
            if duration < max(beats, timing.LEAST_CYCLES):
                broken.add("length")
            if instruction.get("address", 0) % config.lanes:
                broken.add("alignment")
            made_in = step - (source == Source.PREVIOUS)
            for j in range(length) if source in (Source.CURRENT, Source.PREVIOUS) else ():
                drained = vectors.get((made_in, stream, instruction["address"] + j), -(1 << 20))
                if now + j // config.lanes < drained + timing.vector_latency(config):
                    broken.add("vector")
            for unit in range(drain.get("units", 0)):
                at = now + beats + unit
                if at < cell_free:
                    broken.add("drain")
                cell_free = at + 1
                if drain["state_source"] != Source.ZERO:
                    key = stream, drain["state_address"] + unit
                    if key in states and at < states[key] + timing.STATE_LATENCY:
                        broken.add("state")
                    if drain.get("write_state"):
                        states[key] = at
                for row, address in enumerate(drain["bias_addresses"]):
                    parked = parks.get(address + unit, -(1 << 20))
                    if drain["parked"] >> row & 1 and at < parked + timing.PARK_LATENCY:
                        broken.add("park")
                if drain.get("park"):
                    parks[drain["park_address"] + unit] = at
                if drain.get("write_vector"):
                    vectors[step, stream, drain["vector_address"] + unit] = at
            now += duration
    return broken
