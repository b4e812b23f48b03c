"""`tuned-0.3.1.catalog` was taught and tuned by release 0.3.1, on three rendered images of each part."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from partsight import Recognizer
from partsight.gallery.features import FeatureExtractor
from partsight.runtime.network import OnnxNetwork
from partsight.synthesis.studio import Design, Studio

SCREW, NUT = Design("screw", 1, 60), Design("nut", 1, 32)


def test_a_catalog_tuned_by_the_last_release_opens_whole_and_uses_its_networks(tmp_path):
    path = shutil.copy(Path(__file__).with_name("tuned-0.3.1.catalog"), tmp_path)
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("SELECT count(*) FROM cache").fetchone()[0] >= 6
    with Recognizer(path) as recognizer:
        examples, models = recognizer.catalog.list_examples(), recognizer.catalog.get_tuned_models()
        assert sorted(example.name for example in examples) == ["nut"] * 3 + ["screw"] * 3
        assert models.logit_bias.keys() == {example.id for example in examples}
        extractor = recognizer.feature_extractor
        assert extractor.embedder.network.cache_key == OnnxNetwork(models.embedder_onnx).cache_key
        assert extractor.cache_key == FeatureExtractor.from_tuned_models(models).cache_key
        assert extractor.cache_key != FeatureExtractor.from_pretrained().cache_key
        scene = recognizer.find(Studio(192, 144).render_image([SCREW, NUT, NUT], 7))
        assert (scene.counts(), scene.unknown) == ({"nut": 2, "screw": 1}, 0)
