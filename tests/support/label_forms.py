"""The names cat, dog and car in each form that people have them, for tests and fuzzing seeds."""

import json

NAMES = ["cat", "dog", "car"]
SHUFFLED = [(2, "car"), (0, "cat"), (1, "dog")]
LINES = ["{0} {1}", "{0}  {1}", "{0}\t{1}", "{0}: {1}", "{0}:{1}", "{0},{1}", "{0};{1};;"]
LINES += ["{0}. {1}", "{0}) {1}", "{0} - {1}", "{0}={1}", "{0} | {1}", "{0:03} {1}"]
LINES += ['"{0}","{1}"', "{0}: '{1}',", "{1},{0}", "{1}: {0}", "{1}\t{0}"]

FORMS = {
    **{line: "".join(line.format(*pair) + "\n" for pair in SHUFFLED) for line in LINES},
    "from one": "1 cat\n2 dog\n3 car\n",
    "titled": "\ufeffid,name\r\n0,cat\r\n,\r\n2,car\r\n1,dog\r\n",
    "table": 'id,code,name,seen\n0,"a,b",cat,1\n1,,dog,0\n2,c,"car",\n',
    "commented json": "// animals\n" + json.dumps(NAMES) + "\n",
    "remarks": "# animals\n0 cat\n1 dog\n\n# others\n2 car",
    "json list": json.dumps(NAMES, indent=0),
    "json map": json.dumps(dict(SHUFFLED)),
    "json inverse": json.dumps({name: number for number, name in SHUFFLED}),
    "pairs": json.dumps(SHUFFLED),
    "pairs inverse": json.dumps([(name, number) for number, name in SHUFFLED]),
    "keras": json.dumps({number: [f"n0{number}", name] for number, name in SHUFFLED}),
    "transformers": json.dumps({"labels": 3, "size": [8, 8], "id2label": dict(SHUFFLED)}, indent=2),
    "timm": json.dumps({"num_classes": 3, "label_names": NAMES}),
    "coco": json.dumps({"categories": [{"id": n + 1, "name": name} for n, name in SHUFFLED]}),
    "python": repr(dict(SHUFFLED)).replace(",", ",\n"),
    "yaml map": "path: &p data  # root\nval: *p\nnames:\n  2: car\n  0: 'cat'\n  1: \"dog\"\n",
    "yaml list": "---\nnc: 3\nnames:\n- cat\n- dog # good\n- car\ndownload: |\n  0: no\n",
    "yaml flow": "nc: 3\r\nnames: ['cat', dog,\r\n        car]\r\n",
    "yaml alone": "- cat\n- dog\n- car\n",
}
