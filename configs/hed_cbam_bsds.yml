# HED-CBAM as the article trains it. Open choices: docs/models/hed-cbam.md.
_base_: hed_bsds.yml
model: {type: HEDCBAM}
