from sampan._engine.compiler import passes

passes.CHECK = True
