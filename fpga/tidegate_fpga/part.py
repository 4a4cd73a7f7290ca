"""An ECP5 part, and what nextpnr does not know about it."""

from dataclasses import dataclass

from tidegate_hdl.errors import ConfigError

# nextpnr times the paths to and from a block, but not the block's own limit. Lattice's data sheet
# (FPGA-DS-02012 v1.9, Table 3.20) rates the multiplier on grade 8 only. Grade 6 is that × 0.78,
# as its other delays are, and grade 7 is held to grade 6.
_MULTIPLIER_MHZ = {6: 175, 7: 175, 8: 225}
_BLOCK_RAM_MHZ = {6: 212, 7: 212, 8: 271}
_PACKAGES = {"BG": "CABGA", "MG": "CSFBGA"}


def rated_mhz(speed_grade: int) -> int:
    """The fastest core clock that is not an overclock."""
    if speed_grade not in _MULTIPLIER_MHZ:
        raise ConfigError(f"the speed grade must be 6, 7 or 8, not {speed_grade}")
    return _MULTIPLIER_MHZ[speed_grade]


@dataclass(frozen=True)
class Part:
    device: str
    """Such as LFE5U-85F."""
    package: str
    """Lattice's code, such as BG381."""
    speed_grade: int

    @property
    def size(self) -> int:
        """Thousands of LUTs."""
        return int(self.device.partition("-")[2].removesuffix("F"))

    @property
    def timed_as(self) -> str:
        """nextpnr's RAM timings for the 5G parts are too good to believe; the die is the same."""
        return self.device.replace("UM5G", "UM")

    @property
    def nextpnr_arguments(self) -> list[str]:
        family = "um-" if "UM" in self.device else ""
        package = _PACKAGES[self.package[:2]] + self.package[2:]
        return [f"--{family}{self.size}k", "--package", package, "--speed", str(self.speed_grade)]

    def require_clock(self, mhz: float, *, overclock: bool) -> None:
        rated = rated_mhz(self.speed_grade)
        if mhz > (limit := _BLOCK_RAM_MHZ[self.speed_grade]):
            raise ConfigError(
                f"block RAM on speed grade {self.speed_grade} stops at {limit} MHz, not {mhz:g}"
            )
        if mhz > rated and not overclock:
            raise ConfigError(
                f"the multipliers of speed grade {self.speed_grade} are rated for {rated} MHz, and"
                f" may give wrong products at {mhz:g}; to build it all the same, give --overclock"
                " (in Python, overclock=True)"
            )
