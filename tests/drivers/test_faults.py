"""The table of drivers' faults."""

import pkgutil

import pytest

from anylane.backends.driver_faults import CUTS_LOOPS_SHORT, FAULTS, faults_of


def test_each_remedy_is_where_the_table_says():
    assert all(pkgutil.resolve_name(f"anylane.{fault.where}") for fault in FAULTS if "runtime" not in fault.where)


def test_so_are_those_of_the_devices(drawing_device):
    own = [fault for fault in FAULTS if fault.where.startswith((f"runtime.{drawing_device}", "runtime.gpu"))]
    assert own and all(pkgutil.resolve_name(f"anylane.{fault.where}") for fault in own)


@pytest.mark.parametrize(
    ("device", "version", "has_it"),
    [("llvmpipe (LLVM 15)", 22, True), ("llvmpipe", 24, True), ("llvmpipe", 26, False), ("AMD Radeon", 22, False)],
)
def test_a_fault_is_assumed_until_the_version_that_is_known_to_lack_it(device, version, has_it):
    assert (CUTS_LOOPS_SHORT in faults_of(device, version)) == has_it
