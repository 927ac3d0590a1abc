"""What any release has stored still opens, whole."""

import pickle
import pickletools
import shutil

import numpy as np
import pandas as pd
import pytest

import conjugant as cj
from conjugant import _storage
from stored_samples import (
    DELAYED,
    FOLDER,
    GRID,
    RECORDING,
    SMOOTH,
    bootstrap,
    figures,
    grid_of_objects,
    replicate,
)


@pytest.mark.parametrize("version", range(1, _storage.FORMAT_VERSION + 1))
def test_pickles(version):
    for stored, expected in pickle.loads((FOLDER / f"objects_{version}.pickle").read_bytes()):
        # The first formats held rows, which are there until the object is stored again.
        found = figures(stored) | figures(pickle.loads(pickle.dumps(stored)))
        for name, values in expected.items():
            if name in ("names", "repr"):
                assert found[name] == values
            else:
                np.testing.assert_allclose(found[name], values, rtol=1e-8, err_msg=repr(stored))


@pytest.mark.parametrize("version", range(1, _storage.FORMAT_VERSION + 1))
def test_stored_separations_still_separate(version):
    objects = pickle.loads((FOLDER / f"objects_{version}.pickle").read_bytes())
    fits = [stored for stored, _ in objects if hasattr(stored, "transform")]
    assert len(fits) >= 2
    for fit in fits:
        x = next(x for x in (DELAYED, RECORDING, SMOOTH) if len(x) == len(fit.sources))
        assert np.std(fit.transform(x) - fit.sources) < 0.3 * fit.sources.std()
        assert np.std(fit.remove_sources(x, slice(None))) < 0.3 * x.std()


def test_the_newest_sample_has_every_kind_and_names_no_class():
    content = (FOLDER / f"objects_{_storage.FORMAT_VERSION}.pickle").read_bytes()
    words = {word for _, word, _ in pickletools.genops(content) if isinstance(word, str)}
    kinds = {name for name, cls in _storage._classes.items() if not cls.__subclasses__()}
    assert kinds <= words
    libraries = ("conjugant.", "pandas", "formulaic", "scipy")
    assert {word for word in words if word.startswith(libraries)} == {"conjugant._storage"}


@pytest.mark.filterwarnings("ignore::conjugant.StudyWarning")
@pytest.mark.parametrize("version", range(1, cj.studies.checkpoint.FORMAT_VERSION + 1))
def test_checkpoints(version, tmp_path):
    path = shutil.copy(FOLDER / f"checkpoint_{version}.npz", tmp_path)
    resumed, fresh = (cj.run_study(replicate, GRID, 9, rng=0, checkpoint=c) for c in (path, None))
    np.testing.assert_array_equal(resumed.table["x"], fresh.table["x"])
    assert [failure[:4] for failure in resumed.failures] == [f[:4] for f in fresh.failures] != []


def test_a_checkpoint_of_the_first_release_knows_its_fit_and_model_again(tmp_path):
    path = shutil.copy(FOLDER / "checkpoint_1_of_objects.npz", tmp_path)
    with pytest.raises(ValueError, match="different grid"):
        cj.run_study(bootstrap, grid_of_objects(3), 5, rng=0, checkpoint=path)
    resumed, fresh = (
        cj.run_study(bootstrap, grid_of_objects(), 5, rng=0, checkpoint=c) for c in (path, None)
    )
    np.testing.assert_allclose(resumed.table["x"], fresh.table["x"], rtol=1e-12)


def test_columns_of_several_levels_or_of_dates_still_meet_their_frames():
    fits = pickle.loads((FOLDER / "compound_names_1.pickle").read_bytes())  # of five rows each
    columns = pd.MultiIndex.from_tuples([("m", "a"), ("m", 2)]), pd.date_range("2020", periods=2)
    for fit, labels in zip(fits, columns, strict=True):
        later = fit.update(pd.DataFrame([[8.0, 10.0]], columns=labels).iloc[:, ::-1])
        np.testing.assert_allclose(later["mean"].mean(), [3, 5])


def test_a_later_format_is_refused():
    with pytest.raises(ValueError, match="upgrade conjugant"):
        _storage.restore(_storage.FORMAT_VERSION + 1, "Normal", {})
