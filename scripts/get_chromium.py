"""Creates a Chromium launcher for the browser tests at .tools/chromium/start, without root access."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

CHROMIUM_DIRECTORY = Path(__file__).parents[1] / ".tools" / "chromium"
LAUNCHER_PATH = CHROMIUM_DIRECTORY / "start"
# Playwright's default flags already disable Chromium's other background network requests.
CHROMIUM_FLAGS = ["--disable-quic", "--disable-gpu"]


def find_installed_chromium():
    executable = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    return executable and [executable]


def unpack_debian_chromium():
    """Unpack Debian's package and the libraries that this machine lacks. Ubuntu has no such package."""
    if not shutil.which("apt-get"):
        return None
    with TemporaryDirectory() as download_directory:
        options = {
            "Dir::State::Lists": download_directory,
            "Dir::Cache": download_directory,
            "Dir::Cache::Archives": download_directory,
        }
        apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in options.items())]
        apt += ["-oDebug::NoLocking=1", "-oAPT::Sandbox::User=root", "--no-install-recommends"]
        for apt_arguments in (["update"], ["install", "--download-only", "chromium", "fonts-liberation"]):
            if subprocess.run([*apt, *apt_arguments], check=False).returncode:
                return None
        for package in Path(download_directory).glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, CHROMIUM_DIRECTORY], check=True)
    if not (executable := CHROMIUM_DIRECTORY / "usr/lib/chromium/chromium").exists():
        return None
    font_config_path = CHROMIUM_DIRECTORY / "fonts.conf"
    font_config_path.write_text(
        '<fontconfig><include ignore_missing="yes">/etc/fonts/fonts.conf</include>'
        '<dir prefix="relative">usr/share/fonts</dir>'
        '<cachedir prefix="xdg">fontconfig</cachedir></fontconfig>'
    )
    library_path = ":".join({str(library.parent) for library in CHROMIUM_DIRECTORY.rglob("lib*.so*")})
    return ["env", f"LD_LIBRARY_PATH={library_path}", f"FONTCONFIG_FILE={font_config_path}", str(executable)]


def install_playwright_chromium():
    from playwright.sync_api import sync_playwright

    if subprocess.run([sys.executable, "-m", "playwright", "install", "--no-shell", "chromium"]).returncode:
        sys.exit("Chromium could not be downloaded. Install one, so that `chromium` is on PATH.")
    with sync_playwright() as playwright:
        return [playwright.chromium.executable_path]


if __name__ == "__main__":
    shutil.rmtree(CHROMIUM_DIRECTORY, ignore_errors=True)
    CHROMIUM_DIRECTORY.mkdir(parents=True)
    command = find_installed_chromium() or unpack_debian_chromium() or install_playwright_chromium()
    LAUNCHER_PATH.write_text(f'#!/bin/sh\nexec {shlex.join([*command, *CHROMIUM_FLAGS])} "$@"\n')
    LAUNCHER_PATH.chmod(0o755)
