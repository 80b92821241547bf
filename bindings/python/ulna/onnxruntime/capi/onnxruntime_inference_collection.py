from ulna.onnxruntime._session import InferenceSession
from ulna.onnxruntime._session import InferenceSession as Session
from ulna.onnxruntime._values import IOBinding, OrtDevice, OrtValue

__all__ = ["IOBinding", "InferenceSession", "OrtDevice", "OrtValue", "Session"]
