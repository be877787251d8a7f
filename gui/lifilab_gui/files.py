"""File dialogs, and the list of recent files."""

from pathlib import Path

from PyQt5.QtCore import QSettings, QStandardPaths
from PyQt5.QtWidgets import QFileDialog, QWidget

RIGS = "Rig files (*.toml)"
RECORDINGS = "Recordings (*.h5)"
MODELS = "Models (*.h5)"
_TABLES = "*.csv *.tsv *.txt *.xlsx *.xls *.ods"
DATA = f"Recordings and tables (*.h5 {_TABLES} *.mat *.npy)"
TABLES = f"Tables ({_TABLES})"
PLANS = f"Plans and tables of points (*.toml {_TABLES})"
CSV = "Tables (*.csv)"
IMAGES = "Images (*.png)"
_RECENT_KEPT = 10


class Files:
    """Asks for files, beginning in the folder that was used last."""

    def __init__(self, parent: QWidget, settings: QSettings) -> None:
        self._parent = parent
        self._settings = settings

    @property
    def data_folder(self) -> Path:
        """Where surveys and recordings go when the user has not named them."""
        documents = QStandardPaths.writableLocation(QStandardPaths.DocumentsLocation)
        return Path(self._settings.value("data_folder", str(Path(documents) / "lifilab")))

    def choose_data_folder(self) -> Path:
        title = "Folder for new surveys and recordings"
        if name := QFileDialog.getExistingDirectory(self._parent, title, str(self.data_folder)):
            self._settings.setValue("data_folder", name)
        return self.data_folder

    def to_open(self, title: str, kinds: str) -> Path | None:
        name, _ = QFileDialog.getOpenFileName(
            self._parent, title, str(self._last_folder()), f"{kinds};;All files (*)"
        )
        return Path(name) if name else None

    def to_save(self, title: str, kinds: str, suggestion: str) -> Path | None:
        """The dialog asks before it gives the name of a file that exists."""
        dialog = QFileDialog(self._parent, title, str(self._last_folder()), kinds)
        dialog.setAcceptMode(QFileDialog.AcceptSave)
        dialog.setDefaultSuffix(Path(suggestion).suffix)
        dialog.filterSelected.connect(lambda kind: dialog.setDefaultSuffix(Path(kind[:-1]).suffix))
        dialog.selectFile(suggestion)
        chosen = Path(dialog.selectedFiles()[0]) if dialog.exec() else None
        dialog.deleteLater()
        return chosen

    def recent(self) -> list[tuple[str, Path]]:
        """(kind, path), the newest first."""
        entries = (entry.partition(" ") for entry in self._settings.value("recent", [], list))
        return [(kind, Path(name)) for kind, _, name in entries]

    def remember(self, kind: str, path: Path) -> None:
        older = [entry for entry in self.recent() if entry != (kind, path)]
        entries = [(kind, path), *older][:_RECENT_KEPT]
        self._settings.setValue("recent", [f"{kind} {path}" for kind, path in entries])

    def _last_folder(self) -> Path:
        return next((path.parent for _, path in self.recent()), Path.cwd())
