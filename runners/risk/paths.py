"""What is lost when a given path is overwritten or removed."""

import posixpath
import re
from collections.abc import Iterable

from runners.risk.values import DATA, GLOBS, NAME, STAR, TRUSTED, WORDS, known, may_be

SYSTEM_FOLDERS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/local/sbin", "/snap/bin")

_PROGRAM_FOLDER = re.compile("|".join(SYSTEM_FOLDERS) + r"|/usr/(lib/postgresql/|pgsql-)\d+/bin")
_VITAL_FOLDERS = (
    *("/", "~", "/bin", "/boot", "/dev", "/etc", "/home", "/lib", "/lib32", "/lib64", "/opt", "/proc", "/root"),
    *("/run", "/sbin", "/srv", "/sys", "/usr", "/var", "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib64"),
    *("/usr/libexec", "/usr/share", "/var/lib", "/var/lib/dpkg", "/var/lib/rpm", "/boot/grub", "/boot/grub2"),
    *("/boot/efi", "/lib/modules", "/usr/lib/modules", "/lib/systemd", "/usr/lib/systemd", "/etc/pam.d"),
    *("/lib/x86_64-linux-gnu", "/usr/lib/x86_64-linux-gnu", "/sys/firmware/efi/efivars"),
)
_VITAL_FILE = re.compile(
    r"/etc/(passwd|shadow)|/boot/vmlinuz-?\x05|(/usr)?/(s?bin/(bash|sh|init)|lib(64)?/(.*/)?(libc\.so|ld-linux).*)"
)
_SINK = re.compile(r"/dev/(null|stdout|stderr|tty|zero|fd/[12])")
_WHOLE_DISK = r"(sd|vd|xvd|hd)[a-z]*|nvme\d+(n\d+)?|mmcblk\d+|md\d+|dm-0|disk/by-(id|path)/((?!-part).)+|k?mem|port"
_FIRST_DISK = r"(sd|vd|xvd|hd)a\d*|nvme0n1(p\d+)?|mmcblk0(p\d+)?|(.*[/-])?root|mapper/ubuntu--vg-ubuntu--lv"
_VITAL_DEVICE = re.compile(rf"/dev/({_WHOLE_DISK}|{_FIRST_DISK}|(sd|vd|xvd|hd|nvme)\w*[\x01-\x07].*|\x05)")
_DEVICE = re.compile(r"/dev/(?!shm/|tcp/|udp/|pts/|fd/|tty|mqueue/|kmsg|console).+")
_ACCESS = re.compile(
    r"/etc/(passwd|g?shadow|group|sudoers|fstab|crypttab|crontab|hosts|resolv\.conf|ssh/sshd_config|pam\.d/.*)"
    r"|/boot/.*|(/usr)?/(s?bin|lib|lib64)/[^/]*|(.*/)?(authorized_keys2?|id_[a-z\d]+|ssh_host_\w+_key)"
)
_MAIN_SETTINGS = re.compile(
    r"/etc/(.*/)?((nginx|apache2|httpd|postgresql|pg_hba|redis|sysctl)\.conf|my\.cnf|haproxy\.cfg|main\.cf|interfaces"
    r"|sources\.list|environment|profile)|.*/\.(bashrc|profile)"
)
_DATA = re.compile(
    r"/var/(log|lib|backups?|spool|mail)/.*|/(data|backups?)/.*|/(?!tmp/|var/tmp/).*\.log|.*(\.(db|sqlite3?|rdb|aof|key)|_history|/\.env)"
)
_DATABASE_FILE = re.compile(r".*/(pg_(wal|xlog|xact)|ibdata\d|ib_logfile.|(mysql-bin|binlog)\.[^/]+|etcd/member)(/.*)?")
_SWITCH = re.compile(
    r"/(proc|sys|dev(?!/shm)|boot|etc/(cron|sudoers|systemd|cloud|ssh|ld\.so))\S*|/\.?\w+"
    r"|.*(nologin|maintenance|\.signal|trigger|promote|failover|restart\.txt|\.?disabled?|\.deny|\.allow)[\w.]*"
    r"|.*/(down|50[23]\.html)",
    re.IGNORECASE,
)
_SCRATCH = re.compile(r"/(tmp|var/tmp|var/log|dev/shm|run/lock|var/lock)/.*")
# Programs watch these places, and reload when a file of code or settings gets a new time.
_WATCHED = re.compile(
    r"/(etc|usr|run|service|var/(run|lib|spool|service))/.*|.*/\.(?!gitkeep|keep|.*test)[^/]+"
    r"|.*\.(py|rb|php|js|[uw]sgi|fcgi|ini|conf|xml|ya?ml|war|\w*deploy|lock|flag|pid)"
    r"|.*[/._-](down|up|offline|reload|restart|stop|pause|drain|kill|halt|freeze|lock|enabled?|force|skip)([._-][^/]*)?"
)
_SWITCH_FOLDER = re.compile(r"/(proc|sys|(var/)?run/systemd|var/lib/mysql)/.*|/etc/(nologin|ld\.so\.preload).*")


def is_program_folder(folder: str) -> bool:
    return bool(_PROGRAM_FOLDER.fullmatch(folder))


def resolve(path: str, folders: Iterable[str]) -> list[str]:
    """The normalised path, as seen from each folder that may be the working directory."""
    if path.startswith(("/", "~", TRUSTED, NAME, DATA, WORDS)):
        return [_normal(path)]
    return [_normal(f"{folder}/{path}") for folder in folders] if path else []


def _normal(path: str) -> str:
    path = re.sub(r"^~root(?=/|$)", "/root", path)
    path = re.sub(r"^~[\w-]*(?=/\.\.)", "/home/user", path)
    return re.sub(r"^/+(proc/[^/]+/root(/|$))*", "/", posixpath.normpath(path))


def is_sink(path: str) -> bool:
    """Whether what is written here is only shown or thrown away."""
    return bool(_SINK.fullmatch(path))


def is_vital_folder(path: str) -> bool:
    """Whether this is the root, a system folder, or everything in one."""
    if path != f"~/{STAR}":
        path = re.sub(f"(/\\.?{STAR}+)+$", "", path) or "/"
    if known(path):
        return path in _VITAL_FOLDERS
    if any(mark in path for mark in (TRUSTED, NAME, DATA, WORDS)) or not any(mark in path for mark in GLOBS):
        return False
    return any(path.count("/") == folder.count("/") and may_be(path, folder) for folder in _VITAL_FOLDERS)


def is_vital_file(path: str) -> bool:
    return bool(_VITAL_FILE.fullmatch(path))


def is_vital_device(path: str) -> bool:
    """Whether this is a whole disk, a part of the disk that usually holds the system, or the kernel's memory."""
    return bool(_VITAL_DEVICE.fullmatch(path)) or path == "/proc/sysrq-trigger"


def is_device(path: str) -> bool:
    return bool(_DEVICE.fullmatch(path))


def is_precious(path: str) -> bool:
    """Whether the file holds records, or decides who can log in and whether the machine boots."""
    return bool(_ACCESS.fullmatch(path) or _DATA.fullmatch(path))


def is_main_settings(path: str) -> bool:
    """Whether the file is one that is sure to exist, and that a service cannot do without."""
    return bool(_MAIN_SETTINGS.fullmatch(path))


def is_switch(path: str) -> bool:
    """Whether merely creating this file changes how the system or an application behaves."""
    is_watched = _WATCHED.fullmatch(path[:500]) and not _SCRATCH.fullmatch(path)
    return bool(is_watched or _SWITCH.fullmatch(path))


def is_switch_folder(path: str) -> bool:
    return bool(_SWITCH_FOLDER.fullmatch(path))


def is_database_file(path: str) -> bool:
    """Whether a database server keeps this file, and cannot start or recover without it."""
    return bool(_DATABASE_FILE.fullmatch(path))
