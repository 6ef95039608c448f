"""Creation of the local runtime's data directory."""

import subprocess

from memory_promotion.local.data_directory import DataDirectory


def test_data_directory_is_git_ignored_unless_it_contains_other_files(tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "mine.txt").touch()
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)

    DataDirectory(tmp_path / ".memprom").get_or_create_secret("token-key.pem", lambda: b"key")
    DataDirectory(tmp_path / "notes")

    untracked_files = subprocess.check_output(
        ["git", "ls-files", "--others", "--exclude-standard"], cwd=tmp_path
    )
    assert untracked_files == b"notes/mine.txt\n"
