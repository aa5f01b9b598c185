"""The versions of the peers."""

from benchmarks.versions import versions

if __name__ == "__main__":
    print(
        versions(
            "torch",
            "onnxruntime",
            "openvino",
            "pyEdgeEval",
            "PySODMetrics",
            "scikit-learn",
            "monai",
            "surface-distance",
        )
    )
