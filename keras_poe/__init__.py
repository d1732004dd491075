from keras_poe.scale import Scale
