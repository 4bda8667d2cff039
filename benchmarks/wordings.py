"""Class queries on UCM's test split, in the dataset's own phrasing and in everyday words.

python -m benchmarks.wordings UCM_FOLDER
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import mean

from benchmarks.measure import row
from indexer import build
from retrieval import Collection, Query

# In the order of UCM's files, a hundred to a class.
WORDINGS = {
    "farmland": "crop fields",
    "airplane": "jet",
    "baseball diamond": "ballpark",
    "beach": "seashore",
    "buildings": "office blocks",
    "chaparral": "scrubland",
    "dense residential area": "crowded neighbourhood",
    "forest": "woods",
    "freeway": "motorway",
    "golf course": "fairway",
    "harbor": "marina",
    "intersection": "crossroads",
    "medium residential area": "suburb",
    "mobile home park": "trailer park",
    "overpass": "flyover",
    "parking lot": "car park",
    "river": "stream",
    "runway": "airstrip",
    "sparse residential area": "country house",
    "storage tanks": "oil silos",
    "tennis court": "tennis club",
}


def kind_of(hit):
    return (int(Path(hit.path).stem) - 1) // 100


with tempfile.TemporaryDirectory() as scratch:
    images = build(sys.argv[1], Path(scratch, "a.sky"), split="test")["images"]
    with Collection.open(Path(scratch, "a.sky")) as collection:
        sizes = Counter(map(kind_of, collection.search("land", images)))
        for name, texts in (("the dataset's words", WORDINGS), ("everyday words", WORDINGS.values())):
            answers = collection.answer([Query(text, k=sizes[kind]) for kind, text in enumerate(texts)], strict=False)
            right = [sum(kind_of(hit) == kind for hit in answer.hits) for kind, answer in enumerate(answers)]
            shares = {text: right[kind] / sizes[kind] for kind, text in enumerate(texts)}
            row(name, float(mean(shares.values())), "under half:", [text for text in shares if shares[text] < 0.5])
