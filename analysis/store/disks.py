"""Tells the disks of this machine from those that others mount too, where locks cannot be trusted."""

from functools import cache
from pathlib import Path

import psutil

_OWN = frozenset({
    "apfs", "bcachefs", "btrfs", "ecryptfs", "exfat", "ext2", "ext3", "ext4", "f2fs", "fuseblk", "hfs", "jfs",
    "ntfs", "ntfs3", "overlay", "ramfs", "refs", "rootfs", "squashfs", "tmpfs", "vfat", "xfs", "zfs",
})  # fmt: skip


def on_shared_disk(folder: Path) -> bool:
    """True on NFS, Lustre, GPFS, and any other file system that is not known to be one machine's."""
    folder = folder.resolve()
    return _is_shared(folder, folder.stat().st_dev)


@cache
def _is_shared(folder: Path, device: int) -> bool:
    kinds = {Path(disk.mountpoint): disk.fstype.lower() for disk in psutil.disk_partitions(all=True)}
    return next((kinds[place] not in _OWN for place in (folder, *folder.parents) if place in kinds), False)
